# frozen_string_literal: true

require_relative "pausing/held_jobs"
require_relative "pausing/known_classes"
require_relative "pausing/memory_store"
require_relative "pausing/pause_warnings"
require_relative "pausing/paused_classes"
require_relative "pausing/paused_queues"
require_relative "pausing/queue_patch"
require_relative "pausing/redis_store"
require_relative "pausing/worker_fetches"

module Sidekiq
  module Oxide
    # The methods of {Oxide} that pause queues and classes.
    module Pausing
      STORE = Core::Backend.new(live: RedisStore, test: MemoryStore)
      private_constant :STORE, :RedisStore, :MemoryStore

      # @api private
      def self.install_in_api = Core::Patches.apply(Sidekiq::Queue, QueuePatch)

      # Has every worker stop taking jobs from a queue. Pushes go on.
      # It logs a warning if there is no such queue, or if a worker will go on taking from it.
      #
      # @param queue [String, Symbol]
      # @return [Boolean] false if it was paused already
      def pause(queue)
        name = PausedQueues.name_of(queue)
        PausedQueues.add(name).tap { PauseWarnings.for_queue(name).each { |warning| Core::Report.warn(warning) } }
      end

      # Undoes {pause}.
      #
      # @param queue [String, Symbol]
      # @return [Boolean] false if it was not paused
      def resume(queue) = PausedQueues.remove(PausedQueues.name_of(queue))

      # @return [Array<String>] the names of the paused queues, sorted
      def paused = PausedQueues.names.sort

      # Has every worker hold back the jobs of one class, while their queues go on.
      # It logs a warning if nothing is known of the class, or if a worker will go on running its jobs.
      #
      # @param job_class [Class, String, Symbol] a Sidekiq job or an Active Job; its subclasses are not paused
      # @return [Boolean] false if it was paused already
      def pause_class(job_class)
        name = PausedClasses.name_of(job_class)
        PausedClasses.add(name).tap { PauseWarnings.for_class(name).each { |warning| Core::Report.warn(warning) } }
      end

      # Undoes {pause_class}, and returns the held jobs to the front of their queues.
      #
      # @param job_class [Class, String, Symbol]
      # @return [Boolean] false if it was not paused
      def resume_class(job_class) = PausedClasses.remove(PausedClasses.name_of(job_class))

      # @return [Hash{String => Integer}] each paused class, sorted, and how many of its jobs are held
      def paused_classes = PausedClasses.held_counts

      # The running workers that take from a queue whether or not it is paused, since they lack this gem's fetch.
      #
      # @param queue [String, Symbol]
      # @return [Array<String>] their identities, sorted
      def workers_ignoring_pause(queue) = WorkerFetches.new.ignoring_queue(PausedQueues.name_of(queue))
    end
  end
end
