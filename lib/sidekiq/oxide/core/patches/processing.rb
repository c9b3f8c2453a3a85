# frozen_string_literal: true

require_relative "../retry_recorder"

module Sidekiq
  module Oxide
    module Core
      module Patches
        # Tells a FetchedExecution what Sidekiq's processor and its retry code do with the job.
        module Processing
          # Gives each turn of a processor's loop an execution.
          module Processor
            # The latest one, which may have ended.
            attr_reader :oxide_execution

            def handle_exception(error, context = {})
              execution = @oxide_execution
              # A burial reports an error of its own, which names this one.
              return if execution&.buried? && execution.failure.is_a?(BadPayload)
              return Report.log_only(error, context) if execution && Features.ask(:withholds_report?, execution, error)

              Report.guarding_handlers { super }
            end

            private

            # Fetches one job and runs it. This is outside all else that Sidekiq does for a job.
            def process_one
              server = @oxide_server ||= Instance.current.server
              return super unless server

              (@oxide_execution = FetchedExecution.new(server)).run { super }
            end

            # Calls the job's `perform`. This is inside all middleware.
            def execute_job(instance, _arguments)
              execution = @oxide_execution or return super
              execution.perform(instance) { super }
            rescue Exception => e # rubocop:disable Lint/RescueException -- It is raised on, or another in its place.
              disguise = execution && Features.ask(:disguise, execution, e)
              disguise ? raise(disguise) : raise
            end
          end

          # Sidekiq's retry code still decides what becomes of a failed job. This tells the execution what it decided,
          # as soon as that shows: in a write, a call to a death handler, or the exception that ends the attempt.
          module JobRetry
            # The execution whose job this is, if any.
            attr_reader :oxide_execution

            # Sidekiq wraps all of a job's run in this.
            def global(payload, queue, &)
              execution = Execution.fetched
              # A plugin may use the retry code inside a job for another job, or fetch a second job by itself.
              @oxide_execution = (execution if execution&.awaits_dispatch?)
              return super unless @oxide_execution

              oxide_adopt(execution, payload, queue) unless execution.own_fetch?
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

            # For a job that a plugin's fetcher took.
            def oxide_adopt(execution, payload, queue)
              execution.assign(payload, queue)
              Features.call(:on_foreign_fetch, execution)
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
end
