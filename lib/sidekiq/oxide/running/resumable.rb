# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Running
      # Rails' continuations and the job-iteration gem keep their progress in the job, and save it by pushing the job
      # again. Sidekiq's retry has only the payload as it was fetched, so it would do the finished work once more.
      module Resumable
        # Rails calls this between steps, and each time that a step's cursor moves.
        module Continuation
          def checkpoint!
            Resumable.checkpoint(self)
            super
          end
        end

        # For every Active Job. job-iteration asks its superclass after each iteration, once it has moved the cursor.
        module Iteration
          private

          def job_should_exit?
            @oxide_has_iterated = true
            Resumable.checkpoint(self)
            defined?(super) && super
          end
        end

        class << self
          def install
            ActiveSupport.on_load(:active_job) { Core::Patches.apply(self, Iteration) }
            ActiveSupport.on_load(:active_job_continuable) { Core::Patches.apply(self, Continuation) }
          end

          def checkpoint(job)
            execution = Core::Execution.fetched
            execution.attach(Stop).checkpoint if execution&.performs_active_job?(job.job_id)
          end

          # Has the job go on from its progress. False if this attempt has made none, so that a job which cannot get
          # past one step in its time runs out of retries.
          def resume(job, error)
            if job.is_a?(Continuation) && job.resume_errors_after_advancing? && job.continuation.advanced?
              job.__send__(:resume_job, error)
            elsif job.instance_variable_defined?(:@oxide_has_iterated)
              job.__send__(:reenqueue_iteration_job)
            else
              return false
            end
            Core::Report.info("#{error.message}, and goes on from its last checkpoint")
            true
          end
        end
      end
    end
  end
end
