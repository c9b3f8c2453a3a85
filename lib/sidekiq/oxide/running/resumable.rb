# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Running
      # Rails' continuations and the job-iteration gem keep their progress in the job, and save it by pushing the job
      # again. Sidekiq's retry has only the payload as it was fetched, so it would do the finished work once more.
      module Resumable
        # Has the job go on from its progress. False if this attempt has made none, so that a job which cannot get
        # past one step in its time runs out of retries.
        def self.resume(job, error, stop)
          if job.respond_to?(:resume_errors_after_advancing?)
            return false unless job.resume_errors_after_advancing? && job.continuation.advanced?

            job.__send__(:resume_job, error)
          else
            # job-iteration's only checkpoints are after its iterations.
            return false unless stop&.past_checkpoint?

            job.__send__(:reenqueue_iteration_job)
          end
          Core::Report.info("#{error.message}, and goes on from its last checkpoint")
          true
        end
      end
    end
  end
end
