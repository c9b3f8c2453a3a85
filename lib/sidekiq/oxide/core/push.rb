# frozen_string_literal: true

require_relative "push_recording"
require_relative "../batch/jobs_block"
require_relative "../ending"
require_relative "../job_waiter/tracking"
require_relative "../operator_retry"
require_relative "../reliable_push"
require_relative "../unique/push_step"

module Sidekiq
  module Oxide
    module Core
      # The one path that jobs take from the client middleware to Redis, whoever pushes them.
      module Push
        # What a job's successor takes over from it.
        PASSED_ON = [JobWaiter::Tracking::KEY, Unique::Lock::KEY, Batch::Membership::KEY, Ending::Copies::KEY, OperatorRetry::KEY].freeze

        class << self
          # The block writes the jobs that it is given.
          def call(jobs, pool, &)
            return yield jobs unless ClientMiddleware.installed?

            execution = Execution.current
            return if jobs.one? && execution&.forbids_successor?(jobs.first)

            trackers = JobWaiter::Tracking.open_trackers
            # Sidekiq stamps each job as it writes it, after which a new job cannot be told from one that is pushed
            # again.
            new_jobs = new_job?(jobs.first)
            copies = Ending::Copies.among(jobs, pool, execution)
            jobs.product(PASSED_ON) { |job, key| execution.pass_on(job, key) } if execution
            JobWaiter::Tracking.mark(jobs, trackers, pool) if trackers.any?
            block = Batch::JobsBlock.current
            return block.add(jobs, pool, trackers, &) if block && new_jobs && may_join?(jobs.first, execution)

            written = Ending::Copies.note(copies, pool) { write(jobs, &) }
            JobWaiter::Tracking.follow(written, trackers)
            execution&.note_pushes(written)
            count(written) if new_jobs
            true
          end

          def any_unique?(jobs) = jobs.any? { |job| job["unique_for"] } && ClientMiddleware.installed?

          # Sidekiq pushes a job again when it comes due, is retried by hand or was interrupted.
          def new_job?(job) = !(job.nil? || job["enqueued_at"] || job["retry_count"] || PushRecording.due?(job))

          # Counts new jobs of one class that have reached Redis. Middleware may have sent some to other queues.
          def count(jobs)
            return if jobs.empty? || Setup.testing?

            process = Instance.current.process
            job_class = (jobs.first["wrapped"] || jobs.first["class"]).to_s
            counts = jobs.map { |job| job["queue"] }.tally
            counts.each { |queue, count| process.count_enqueued(queue.to_s, job_class, count) }
          end

          private

          # A job's successor stays in its batch, and so does a scheduled member that the API queues.
          def may_join?(job, execution) = !execution&.succeeded_by?(job) && !Batch::Membership.member?(job)

          # Returns the jobs that were not duplicates.
          def write(jobs)
            return jobs.tap { yield jobs } unless any_unique?(jobs)

            kept = Setup.testing? ? Unique::PushStep.without_duplicates_in_tests(jobs) : jobs
            yield kept if kept.any?
            jobs.each { |job| Unique::EnqueueStatus.note(job) }
            kept.select { |job| job["jid"] }
          end
        end
      end
    end
  end
end
