# frozen_string_literal: true

require_relative "push_recording"

module Sidekiq
  module Oxide
    # The one path that jobs take from the client middleware to Redis, whoever pushes them.
    module Push
      class << self
        # The block writes the jobs.
        def call(jobs, pool)
          return yield unless ClientMiddleware.installed?

          execution = Execution.current
          return if jobs.one? && execution&.forbids_successor?(jobs.first)

          trackers = Tracking.open_trackers
          # Sidekiq stamps each job as it writes it, after which a new job cannot be told from one that is pushed again.
          new_jobs = new_job?(jobs.first)
          jobs.each { |job| execution.pass_on(job, Tracking::KEY) } if execution
          Tracking.mark(jobs, trackers, pool) if trackers.any?

          written = yield
          Tracking.follow(jobs, trackers)
          execution&.note_pushes(jobs)
          count(jobs) if new_jobs && !Setup.testing?
          written
        end

        private

        # Sidekiq pushes a job again when it comes due, is retried by hand or was interrupted.
        def new_job?(job) = !(job.nil? || job["enqueued_at"] || job["retry_count"] || PushRecording.due?(job))

        # The jobs of one push have one class, but middleware may have sent some to other queues.
        def count(jobs)
          process = Instance.current.process
          job_class = (jobs.first["wrapped"] || jobs.first["class"]).to_s
          counts = jobs.map { |job| job["queue"] }.tally
          counts.each { |queue, count| process.count_enqueued(queue.to_s, job_class, count) }
        end
      end
    end
    private_constant :Push
  end
end
