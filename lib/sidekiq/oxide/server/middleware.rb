# frozen_string_literal: true

require "sidekiq/job_retry"

module Sidekiq
  module Oxide
    # The door to the native links around each job.
    class ServerMiddleware
      SIDEKIQS_OWN = %w[Sidekiq::Metrics::Middleware Sidekiq::Job::InterruptHandler].freeze
      DEEPEST_CAUSE = 20

      class << self
        # Goes outside the app's middleware and, unless the app has put some before it, inside Sidekiq's own.
        def install(chain)
          chain.remove(self)
          first = chain.find { |entry| !SIDEKIQS_OWN.include?(entry.klass.name) }
          first ? chain.insert_before(first.klass, self) : chain.add(self)
        end

        # Whether this thread's chain has counted the job's failure.
        def counted?(job) = Thread.current[:oxide_failed_job].equal?(job)
      end

      def call(instance, job, queue, &)
        process = Instance.current.process
        call = process.begin_job(job, queue.to_s, (job["wrapped"] || job["class"]).to_s)
        expired = call.negative?
        call = ~call if expired
        skip_perform(instance) if expired
        watched = process.tracing? || job.key?(Attempt::WAITER) || job.key?("expires_in")
        watched ? attend(Attempt.new(job, process, call), job, process, expired, &) : yield
      rescue Exception => e # rubocop:disable Lint/RescueException -- Every outcome is recorded, and raised on.
        close_raised(process, call, job, e) if call
        raise
      ensure
        process.end_job(call, true) if call && !e
      end

      private

      def attend(attempt, job, process, expired, &)
        attempt.give_up if expired
        result = attempt.run { process.tracing? ? Tracing.within(attempt, &) : yield }
        Tracking.finish(job, attempt.verdict)
        result
      rescue Job::Interrupted
        # This hash is pushed again, and a job that has started is not stale.
        ["expires_in", Attempt::DEADLINE].each { |key| job.delete(key) }
        raise
      rescue JobRetry::Skip
        Tracking.finish(job, attempt.verdict)
        raise
      end

      # The app's middleware still runs, so that it frees its locks.
      def skip_perform(instance)
        instance.define_singleton_method(:perform) { |*| Report.info("the job has expired, and is dropped") }
      end

      def close_raised(process, call, job, error)
        if error.is_a?(JobRetry::Handled) || error.is_a?(Job::Interrupted)
          process.end_job(call, false)
        else
          Thread.current[:oxide_failed_job] = job
          process.fail_job(call, shutdown?(error), process.tracing? ? Tracing.describe(error) : Attempt::NO_DETAILS)
        end
      end

      # As in Sidekiq, an error that a shutdown caused is part of the shutdown.
      def shutdown?(error)
        Enumerator.produce(error) { |outer| outer&.cause }.take(DEEPEST_CAUSE).any?(Sidekiq::Shutdown)
      end
    end
    private_constant :ServerMiddleware
  end
end
