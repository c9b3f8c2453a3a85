# frozen_string_literal: true

require_relative "../retry_recorder"

module Sidekiq
  module Oxide
    module Core
      module Patches
        # Sidekiq's retry code still decides what becomes of a failed job. This tells the execution what it decided,
        # at the first moment that it shows: a write, a call to a death handler, or the exception that ends the attempt.
        module JobRetry
          # Sidekiq wraps all of a job's run in this.
          def global(payload, queue, &)
            execution = Execution.current
            # A plugin may use the retry code inside a job for another job, or fetch a second job by itself.
            @oxide_execution = (execution if execution&.awaits_dispatch?)
            return super unless @oxide_execution

            execution.adopt(payload, queue) unless execution.own_fetch?
            watch_ending(execution) { super(payload, queue) { watch_job(execution, &) } }
          end

          # Sidekiq writes a retry or a dead entry here, and calls the handlers afterwards.
          def redis
            execution = @oxide_execution or return super
            recorder = RetryRecorder.new(config, writes_through: !(execution.own_fetch? && Compat.known_version?))
            reply = yield recorder
            end_attempt(execution, recorder.outcome, recorder.effects) if recorder.outcome
            reply
          end

          private

          # Sidekiq's choice between a retry and the dead set.
          def delay_for(_instance, _count, error, _job)
            @oxide_execution && Limiter::Rescheduling.new(@oxide_execution, error).final? ? [:kill, nil] : super
          end

          # Sees what fails outside the middleware: the reloader, or finding the job's class.
          def watch_job(execution)
            yield if execution.dispatch
          rescue Exception => e # rubocop:disable Lint/RescueException -- Every failure is noted, and raised on.
            execution.note_failure(e) unless e.is_a?(Sidekiq::JobRetry::Handled)
            raise
          end

          def watch_ending(execution)
            yield
            execution.expect(:succeeded)
          rescue Sidekiq::JobRetry::Skip
            execution.expect(:continued)
            raise
          rescue Sidekiq::JobRetry::Handled => e
            execution.note_failure(e.cause || e)
            end_attempt(execution, :discarded)
            raise
          rescue *REDIS_ERRORS
            # Nothing is booked, so the job is abandoned: it runs again, with a strike.
            raise
          rescue StandardError => e
            # The retry code itself has failed, as it would again. Stock drops the job here.
            bury_unbookable(execution, e) if execution.own_fetch?
            raise
          end

          def bury_unbookable(execution, error)
            reason = "Sidekiq could not book its outcome (#{error.class}: #{error.message})"
            execution.bury(Burial.new(execution.job, execution.queue_name).bad_payload(reason))
          end

          def end_attempt(execution, outcome, effects = nil)
            execution.finish(outcome, effects)
            execution.await_settlement
          end
        end
      end
    end
  end
end
