# frozen_string_literal: true

module Sidekiq
  module Oxide
    class Batch
      # A batch's job or callback carries "bid:jid", with the jid that it had first. This says what its batch is told.
      module Membership
        KEY = "oxide_batch"
        CALLBACK = "oxide_callback"
        # A job with any other outcome has not had its attempt.
        STATES = { succeeded: :succeeded, continued: :succeeded, retried: :retrying,
                   skipped: :dead, dead: :dead, discarded: :dead, cancelled: :dead }.freeze

        class << self
          # Sidekiq logs "bid" with each job. Another gem's batches would take it for one of their own.
          def mark(job, bid)
            job[KEY] = "#{bid}:#{job["jid"]}"
            job["bid"] = bid unless defined?(::Sidekiq::Batch)
          end

          # Not so for a copy of a member that has a new jid.
          def member?(job) = job[KEY].to_s.end_with?(":#{job["jid"]}")

          # The bid and the jid of the job that is running here, if it is a member.
          def current
            execution = Core::Execution.current or return
            execution.job_hash[KEY]&.to_s&.split(":", 2) if execution.started? || execution.buried?
          end

          # The effects that tell the batch of the job's outcome. While the job goes on, only a failure is news.
          def progress(job, outcome, goes_on)
            state = STATES[outcome]
            return if state.nil? || (goes_on && state == :succeeded)

            [[:progress, *member(job), goes_on ? :retrying : state]]
          end

          private

          def member(job) = [job.key?(CALLBACK) ? :callback : :job, job[KEY].to_s]
        end
      end
    end
  end
end
