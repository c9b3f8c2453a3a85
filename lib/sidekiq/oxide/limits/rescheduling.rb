# frozen_string_literal: true

module Sidekiq
  module Oxide
    # Has a job that a Limiter refused run again later, under the same jid and without spending a retry.
    module Rescheduling
      # Sidekiq Enterprise's name for the count of refusals.
      COUNT = "overrated"
      LONGEST_BACKOFF = 300

      class << self
        def wanted_for?(error) = error.is_a?(Limiter::OverLimit) || Limiter.settings.errors.any? { error.is_a?(_1) }

        # False if the job has been refused too often, so that the error is an ordinary failure.
        def call(execution, error)
          limiter = error.limiter if error.is_a?(Limiter::OverLimit)
          options = limiter ? limiter.options : LimiterOptions::DEFAULTS
          # `perform` may have changed its arguments.
          job = Sidekiq.load_json(execution.job)
          return false if (job[COUNT] = job[COUNT].to_i + 1) > options[:reschedule]

          backoff = options[:backoff] || Limiter.settings.backoff
          wait = (seconds(backoff.call(limiter, job, error)) if backoff) || default_wait(limiter, job, error)
          Report.info("the job runs again in #{wait.round(3)} s: #{error.message}")
          execution.reschedule(Time.now.to_f + wait.clamp(0, JobOptions::LONGEST_LIFE), Sidekiq.dump_json(job))
          true
        end

        private

        # Nil for a result that is no span of time.
        def seconds(wait)
          return wait.to_f if wait.is_a?(Numeric) && wait.to_f.abs < JobOptions::LONGEST_LIFE

          Report.warn("a limiter's backoff returned #{wait.inspect} and not seconds, so the default wait is used")
          nil
        end

        # Nothing says when a running block will end, or the app's own error will pass.
        def default_wait(limiter, job, error)
          return limiter.book(error) if limiter && limiter.type != :concurrent

          [2**(job[COUNT] - 1), LONGEST_BACKOFF].min * rand(0.5..1.0)
        end
      end
    end
    private_constant :Rescheduling
  end
end
