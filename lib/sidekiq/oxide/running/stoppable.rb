# frozen_string_literal: true

require_relative "resumable"

module Sidekiq
  module Oxide
    module Running
      # What lets the two kinds of job that have a `perform` of Sidekiq's or Rails' own stop as a plain one does.
      module Stoppable
        # For one iterable job that must stop. Sidekiq asks this before each iteration, and then saves the cursor.
        module Iteration
          def interrupted? = Stop.requested?(Core::Execution.current) || super
        end

        # Active Job's `retry_on` and `discard_on` are inside the `perform` that Sidekiq calls. This is just inside
        # them, so that they see MaxRuntimeExceeded, and are not interrupted themselves.
        module ActiveJobPerform
          private

          def _perform_job
            execution = Core::Execution.fetched
            return super unless execution&.performs_active_job?(job_id)

            has_returned = false
            begin
              execution.stoppable { super.tap { has_returned = true } }
            rescue MaxRuntimeExceeded => e
              stop = execution.stop
              # A step that the job has left by itself counts as done in its progress, though it is not.
              raise if has_returned || stop&.cut_short_by_choice? || !Resumable.resume(self, e, stop)
            end
          end
        end
      end
    end
  end
end
