# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      module Patches
        # Gives each turn of a processor's loop an Execution, which may stop `perform` and decides which errors are
        # reported.
        module Processor
          # The latest one, which may have ended.
          attr_reader :oxide_execution

          def handle_exception(error, context = {})
            execution = @oxide_execution
            # A burial reports an error of its own, which names this one.
            return if execution&.buried? && execution.failure.is_a?(BadPayload)
            return Report.log_only(error, context) if execution && JobOptions.withholds_report?(execution, error)

            Report.guarding_handlers { super }
          end

          private

          # Fetches one job and runs it. This is outside all else that Sidekiq does for a job.
          def process_one
            server = @oxide_server ||= Instance.current.server
            return super unless server

            (@oxide_execution = Execution.new(server)).run { super }
          end

          # Calls the job's `perform`. This is inside all middleware.
          def execute_job(instance, _arguments)
            execution = @oxide_execution or return super
            result = execution.perform(instance) { super }
            execution.wait ? raise(execution.wait) : result
          rescue *Limiter::Rescheduling.refusals => e
            raise execution ? Limiter::Rescheduling.disguise(execution, e) : e
          end
        end
      end
    end
  end
end
