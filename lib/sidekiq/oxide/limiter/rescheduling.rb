# frozen_string_literal: true

require_relative "../snooze"

module Sidekiq
  module Oxide
    class Limiter
      # Has a job that a Limiter refused, or that snoozes, run again later, without spending a retry.
      class Rescheduling
        # Sidekiq Enterprise's name for the count of refusals.
        COUNT = "overrated"
        # When the job had last failed as that was counted. Sidekiq's retry keeps both, and a failure ends the row.
        COUNTED_SINCE = "oxide_overrated_since"
        # The same two, for snoozes.
        SNOOZES = %w[oxide_snoozes oxide_snoozes_since].freeze
        LONGEST_BACKOFF = 300

        class << self
          # The errors that make a job wait.
          def refusals = [Limiter::OverLimit, Snooze, *Limiter.settings.errors]

          def refusal?(error) = refusals.any? { error.is_a?(_1) }

          def own_refusal?(error) = error.is_a?(Limiter::OverLimit) || error.is_a?(Snooze)
        end

        # A job that has `advanced` since its last refusal is not stuck, so its count begins anew.
        def initialize(execution, error, advanced: false)
          @execution = execution
          @error = error.is_a?(Limiter::Wait) ? error.refusal : error
          @limiter = (@error.limiter if @error.is_a?(Limiter::OverLimit))
          @snooze = (@error if @error.is_a?(Snooze))
          @count_key, @since_key = @snooze ? SNOOZES : [COUNT, COUNTED_SINCE]
          @instance = execution.instance
          @advanced = advanced || (@instance.respond_to?(:oxide_advanced?) && @instance.oxide_advanced?)
        end

        # False if the error is an ordinary failure.
        def allowed?
          return false unless Rescheduling.refusal?(@error) && @execution.job && !@execution.outcome
          return false if @execution.awaits_start?

          # A job that snoozes has itself asked to start again.
          @snooze ? count <= @snooze.max : count <= options[:reschedule] && may_start_again?
        end

        # A retry would let the limiter start the job again after all, so the job goes to the dead set.
        def final? = @error.is_a?(Limiter::OverLimit) && !may_start_again?

        # Ends the attempt, and schedules the job under its jid. With a block, that pushes the job for the given time.
        def call
          Core::Features.call(:on_refusal, @execution, @error)
          # `perform` may have changed its arguments.
          job = Sidekiq.load_json(@execution.job).update({ @count_key => count, @since_key => last_failure }.compact)
          wait = @snooze ? @snooze.seconds : chosen_wait(job) || default_wait
          Core::Report.info("the job runs again in #{wait.round(3)} s: #{reason}")
          time = Time.now + wait.clamp(0, Core::JobOptions::LONGEST_LIFE)
          block_given? ? yield(time) : schedule(time.to_f, Sidekiq.dump_json(job))
          confirm_booking(time.to_f) if @booking
        end

        private

        def chosen_wait(job)
          backoff = options[:backoff] || Limiter.settings.backoff
          seconds(backoff.call(@limiter, job, Encryption::SealedError.real(@error))) if backoff
        end

        def reason
          return "snooze #{count} of at most #{@snooze.max} in a row" if @snooze

          @limiter ? @error.message : @error.class.to_s
        end

        def may_start_again?
          job = @execution.job_hash
          @instance.nil? || Rerun.allowed?(job, Core::JobOptions.class_of(@instance, job))
        end

        def options = @limiter ? @limiter.options : Options::DEFAULTS

        def count
          job = @execution.job_hash
          @advanced || job[@since_key] != last_failure ? 1 : job[@count_key].to_i + 1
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
