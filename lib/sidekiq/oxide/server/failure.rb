# frozen_string_literal: true

module Sidekiq
  module Oxide
    # An error that left a job. Each method says whether Sidekiq should go on to report it.
    class Failure
      def initialize(error, context)
        @error = error
        @context = context
        @job = context[:job].is_a?(Hash) ? context[:job] : {}
      end

      # Sidekiq has booked a retry, a death or a discard.
      def note_handled(queue)
        count(queue)
        unless Patches::JobRetry.retrying?
          Tracking.finish(@job, false)
          return true
        end
        return true unless JobOptions.quiet_failure?(@job)

        config = Sidekiq.default_configuration
        Config::ERROR_HANDLER.call(@error, @context, config) if config.error_handlers.include?(Config::ERROR_HANDLER)
        false
      end

      # Sidekiq could book nothing, and stock would drop the job here. A job that Redis refused is held later.
      def note_unhandled(work)
        count(work.queue_name)
        return true if !work.is_a?(UnitOfWork) || DeadSet::REDIS_ERRORS.any? { |kind| @error.is_a?(kind) }

        work.bury_as_bad("Sidekiq could not book its outcome (#{@error.class}: #{@error.message})")
        false
      end

      private

      def count(queue)
        return if ServerMiddleware.counted?(@job)

        Instance.current.process.count_early_failure(queue.to_s, (@job["wrapped"] || @job["class"]).to_s)
      end
    end
    private_constant :Failure
  end
end
