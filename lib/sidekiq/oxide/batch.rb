# frozen_string_literal: true

require "forwardable"

require_relative "batch/callback"
require_relative "batch/definition"
require_relative "batch/job_methods"
require_relative "batch/jobs_block"
require_relative "batch/dead_set"
require_relative "batch/missing_jobs"
require_relative "batch/status"
require_relative "batch/step"
require_relative "batch/store"

module Sidekiq
  module Oxide
    # A group of jobs, with callbacks for when they are done. It has the call shapes of Sidekiq Pro's batch.
    #
    #   batch = Sidekiq::Oxide::Batch.new
    #   batch.on(:success, Import, "id" => 7)
    #   batch.jobs { rows.each { ImportRow.perform_async(_1) } }
    class Batch
      # The id is unknown, or its batch has expired or was deleted.
      class NoSuchBatch < Error
        # @api private
        def self.of(bid) = new("There is no batch #{bid.inspect}: it has expired, was deleted or is not filled yet")
      end

      # The batch has finished or is cancelled, so it takes no more jobs.
      class Immutable < Error
        # @api private
        def self.of(bid) = new("Batch #{bid} has finished or is cancelled, and takes no more jobs")
      end

      extend Forwardable

      # @!attribute [r] bid
      #   @return [String]
      # @!attribute [r] parent_bid
      #   @return [String, nil]
      # @!attribute [r] description
      #   @return [String, nil]
      # @!attribute [r] callback_queue
      #   @return [String, nil] by default, the queue of the first job
      # @!attribute [r] linger
      #   @return [Numeric] the seconds for which its status is kept after success
      # @!attribute [r] tags
      #   @return [Array<String>]
      def_delegators :@definition, :bid, :parent_bid, :description, :callback_queue, :linger, :tags

      # @return [Integer, nil] see {#autoflush=}
      attr_reader :autoflush

      # Makes a batch, which reaches Redis with its first {#jobs} block, or reopens one.
      #
      # @raise [NoSuchBatch]
      def initialize(bid = nil)
        @definition = bid.nil? ? Definition.new : Definition.stored(bid)
      end

      def description=(text)
        @definition.change(:description, text)
      end

      def callback_queue=(name)
        @definition.change(:callback_queue, name)
      end

      def linger=(seconds)
        @definition.change(:linger, seconds)
      end

      def tags=(texts)
        @definition.change(:tags, texts)
      end

      # Has {#jobs} start its jobs each time that it has this many, instead of at its end.
      def autoflush=(count)
        unless count.nil? || (count.is_a?(Integer) && count.positive?)
          raise ArgumentError, "autoflush of a batch is #{count.inspect}; it must be a number of jobs above 0, or nil"
        end

        @autoflush = count
      end

      # Adds a callback. If the event has fired already, it is queued at once.
      #
      # @param event [Symbol] `:complete`, `:success`, `:death` or `:finish`
      # @param target [Class, String] a new instance gets `on_<event>(status, options)`, or as in "Class#method"
      # @param options [Hash] goes through JSON
      # @return [self]
      def on(event, target, options = {})
        @definition.add_callback(Callback.describe(event, target, options))
        self
      end

      # Adds the jobs that the block pushes, and the batches that it fills. They start at its end, unless it raises.
      # With `outbox` and inside a transaction, they start at the commit.
      #
      # @return [Array<String>, nil] their jids; nil with {#autoflush=}, where the list would have no bound
      # @raise [Immutable]
      def jobs(&block)
        raise ArgumentError, "jobs needs a block that pushes jobs" unless block

        Core::PushScope.around(JobsBlock::METHOD, in_transaction: Outbox.transactions.any?) do
          JobsBlock.new(@definition, autoflush).run(&block)
        end
      end

      # Runs steps one after another. Each is a child batch, and is filled once the one before it has succeeded.
      #
      #   batch.steps(Import, %i[download parse report], "id" => 7)
      #
      # @param target [Class, String] for each step, a new instance gets the method of that name, which pushes its jobs
      # @param names [Array<Symbol>]
      # @param options [Hash] the methods' argument; it goes through JSON
      # @return [self]
      def steps(target, names, options = {})
        first = Step.first_of(target, names, options)
        tap { jobs { first.fill(self) } }
      end

      # Ends its jobs and its children's, wherever they are. It then fires `:finish`, and no other event.
      #
      # @return [Boolean] false if it had succeeded already
      def cancel = Store.current.cancel(bid)

      # Ends the wait for jobs that are nowhere in Redis, as after a worker without the gem has run them. Children are
      # included. A job that is in the dead set counts as dead.
      #
      # @param as [:succeeded, :dead] what the others count as
      # @return [Integer] how many jobs and callbacks it has settled
      def settle(as:) = MissingJobs.new(status.bid).settle(as)

      # @return [Status]
      def status = Status.new(bid)

      # @return [Batch, nil]
      def parent = parent_bid && Batch.new(parent_bid)

      # Makes `valid_within_batch?` false for its jobs, and for its children's. They still run and count.
      #
      # @return [void]
      def invalidate_all = Store.current.update(bid, "invalidated" => "1")

      # The same for single jobs.
      #
      # @return [void]
      def remove_jobs(*jids) = Store.current.invalidate(bid, jids.flatten.map(&:to_s))

      # Whether the job is a member that has neither succeeded nor been removed.
      def include?(jid) = Store.current.then { _1.pending?(bid, jid.to_s) && !_1.invalid?(bid, jid.to_s) }

      # @return [String]
      def inspect = "#<#{self.class} bid=#{bid}>"
    end
  end
end
