# frozen_string_literal: true

module Sidekiq
  module Oxide
    class Limiter
      # Has a job that a Limiter refused run again later, without spending a retry.
      class Rescheduling
        # Sidekiq Enterprise's name for the count of refusals.
        COUNT = "overrated"
        # When the job had last failed as that was counted. Sidekiq's retry keeps both, and a failure ends the row.
        COUNTED_SINCE = "oxide_overrated_since"
        LONGEST_BACKOFF = 300

        class << self
          # The errors that make a job wait.
          def refusals = [Limiter::OverLimit, *Limiter.settings.errors]

          def refusal?(error) = refusals.any? { error.is_a?(_1) }
        end

        # A job that has `advanced` since its last refusal is not stuck, so its count begins anew.
        def initialize(execution, error, advanced: false)
          @execution = execution
          @error = error.is_a?(Limiter::Wait) ? error.refusal : error
          @limiter = (@error.limiter if @error.is_a?(Limiter::OverLimit))
          @instance = execution.instance
          @advanced = advanced || (@instance.respond_to?(:oxide_advanced?) && @instance.oxide_advanced?)
        end

        # False if the error is an ordinary failure.
        def allowed?
          return false unless Rescheduling.refusal?(@error) && @execution.job && !@execution.outcome

          !@execution.awaits_start? && count <= options[:reschedule] && may_start_again?
        end

        # A retry would let the limiter start the job again after all, so the job goes to the dead set.
        def final? = @error.is_a?(Limiter::OverLimit) && !may_start_again?

        # Ends the attempt, and schedules the job under its jid. With a block, that pushes the job for the given time.
        def call
          # `perform` may have changed its arguments.
          job = Sidekiq.load_json(@execution.job).update({ COUNT => count, COUNTED_SINCE => last_failure }.compact)
          backoff = options[:backoff] || Limiter.settings.backoff
          wait = (seconds(backoff.call(@limiter, job, Encryption::SealedError.real(@error))) if backoff) || default_wait
          Core::Report.info("the job runs again in #{wait.round(3)} s: #{@limiter ? @error.message : @error.class}")
          time = Time.now + wait.clamp(0, Core::JobOptions::LONGEST_LIFE)
          block_given? ? yield(time) : schedule(time.to_f, Sidekiq.dump_json(job))
          confirm_booking(time.to_f) if @booking
        end

        private

        def may_start_again?
          job = @execution.job_hash
          @instance.nil? || Rerun.allowed?(job, Core::JobOptions.class_of(@instance, job))
        end

        def options = @limiter ? @limiter.options : Options::DEFAULTS

        def count
          job = @execution.job_hash
          @advanced || job[COUNTED_SINCE] != last_failure ? 1 : job[COUNT].to_i + 1
        end

        def last_failure = @execution.job_hash.values_at("retried_at", "failed_at").compact.first

        def schedule(at, entry)
          effects = @execution.own_fetch? ? [[:schedule, at, entry]] : []
          # A plugin's fetcher acknowledges the job apart from this write, so the write must raise if it fails.
          Sidekiq.redis { _1.zadd("schedule", at, entry) } if effects.empty? && !@execution.cancelled?
          # Past the shutdown deadline it goes back to its queue instead.
          @execution.successor.note(at) unless @execution.past_deadline
          @execution.finish(:continued, effects)
        end

        # Nil for a result that is no span of time.
        def seconds(wait)
          return wait.to_f if wait.is_a?(Numeric) && wait.to_f.abs < Core::JobOptions::LONGEST_LIFE

          Core::Report.warn("a limiter's backoff returned #{wait.inspect} and not seconds, so the default wait is used")
          nil
        end

        # Nothing says when a running block will end, or the app's own error will pass.
        def default_wait
          (book if @limiter && @limiter.type != :concurrent) || ([2**(count - 1), LONGEST_BACKOFF].min * rand(0.5..1.0))
        end

        def book
          wait, @booking = @limiter.book(@error)
          wait
        rescue RedisError
          nil
        end

        def confirm_booking(at)
          @execution.await_settlement if @execution.outcome
          @limiter.confirm(@booking, at)
        rescue RedisError
          # The booking lapses. At worst two jobs come back together, and one waits again.
        end
      end
    end
  end
end
