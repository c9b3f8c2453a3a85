# frozen_string_literal: true

require "securerandom"

require_relative "job_waiter/mailbox"
require_relative "job_waiter/memory_store"
require_relative "job_waiter/redis_store"
require_relative "job_waiter/result"
require_relative "job_waiter/tracker"
require_relative "job_waiter/tracking"

module Sidekiq
  module Oxide
    # Waits for jobs to finish, without the GVL and without one of Sidekiq's connections.
    #
    # @example Jobs that know nothing of the waiter
    #   JobWaiter.track { ids.each { ImportJob.perform_async(_1) } }.result(30)
    # @example Jobs that call {notify} themselves
    #   waiter = JobWaiter.new(ids.size)
    #   ids.each { ImportJob.perform_async(_1, waiter.key) }
    #   waiter.wait(30)
    class JobWaiter
      # Seconds until a waiter's key expires.
      DEFAULT_TTL = Native::WAITER_TTL

      GENERATED_KEY = /\A#{Native::Keys::WAITER_PREFIX}\h{8}(-\h{4}){3}-\h{12}\z/
      STORE = Core::Backend.new(live: RedisStore, test: MemoryStore)
      private_constant :GENERATED_KEY, :STORE

      class << self
        # Tracks each job that the block pushes.
        #
        # @param worker_label [String, nil] labels the waiter's metrics
        # @raise [Error] inside a database transaction, which could put pushes off until after the block
        # @return [Tracker]
        def track(worker_label: nil, &)
          raise ArgumentError, "track needs a block that pushes jobs" unless block_given?

          tracker = Tracker.new(generate_key, worker_label)
          STORE.current.note_tracking if Core::Setup.active?
          Tracking.around(tracker, &)
          tracker.warn_of_missed_jobs
          tracker
        end

        # Tells the waiter with this key that a job has finished. A jid counts once.
        #
        # @param ttl [Numeric] seconds until the key expires
        # @return [void]
        def notify(key, jid, ttl: DEFAULT_TTL)
          unless ttl.is_a?(Numeric) && ttl.positive?
            raise ArgumentError, "ttl is #{ttl.inspect}; it must be seconds above 0"
          end

          STORE.current.notify(key.to_s, jid.to_s, ttl.to_f)
        end

        # @return [String] a new key
        def generate_key = "#{Native::Keys::WAITER_PREFIX}#{SecureRandom.uuid}"

        # @return [Boolean] whether the key has the form that {generate_key} gives
        def key?(key) = key.is_a?(String) && GENERATED_KEY.match?(key.b)

        # Removes a waiter's notifications. A key of any other form is left alone.
        #
        # @return [void]
        def delete_key(key)
          STORE.current.delete_waiter(key) if key?(key)
        end
      end

      # @return [String] what the jobs pass to {notify}
      attr_reader :key
      # @return [Array<String>] the jids that have notified, in their order
      attr_reader :finished
      # @return [String, nil] labels the waiter's metrics
      attr_reader :worker_label
      # @return [Integer] how many more jobs {#wait} waits for
      attr_accessor :jobs_remaining

      def initialize(jobs_remaining = 0, key = self.class.generate_key, worker_label: nil)
        @jobs_remaining = jobs_remaining
        @key = key
        @worker_label = worker_label
        @finished = []
        @mailbox = Mailbox.new(key.to_s, worker_label)
      end

      # Waits until every job has notified, or the time is up. It can be called again.
      #
      # @param timeout [Numeric] seconds; zero or less takes what is there and returns
      # @return [Array<String>] {#finished}
      def wait(timeout = 10)
        @mailbox.wait(timeout, -> { jobs_remaining }) do |jids|
          @finished.concat(jids)
          self.jobs_remaining -= jids.size
        end
        finished
      end
    end
  end
end
