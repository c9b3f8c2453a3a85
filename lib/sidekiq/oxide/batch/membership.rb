# frozen_string_literal: true

module Sidekiq
  module Oxide
    class Batch
      # A batch's job or callback carries "bid:jid", with the jid that it had first. This says what its batch is told.
      module Membership
        KEY = "oxide_batch"
        CALLBACK = "oxide_callback"
        ERROR = "oxide_error"
        # A job with any other outcome has not had its attempt.
        STATES = { succeeded: :succeeded, continued: :succeeded, retried: :retrying,
                   skipped: :dead, dead: :dead, discarded: :dead, cancelled: :dead }.freeze

        class << self
          # Sidekiq logs "bid" with each job. Another gem's batches would take it for one of their own.
          def mark(job, bid)
            job[KEY] = "#{bid}:#{job["jid"]}"
            job["bid"] = bid unless defined?(::Sidekiq::Batch)
          end

          # `retry_on` pushes a successor while it handles the error, and keeps nothing of that for a page to show.
          def note_error(successor, error)
            return unless error.is_a?(StandardError) && successor.key?(KEY) && successor["wrapped"]

            message = error.message.to_s[0, 300].encode("UTF-8", invalid: :replace, undef: :replace).scrub
            successor[ERROR] = [error.class.to_s, (message unless successor["encrypt"])]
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

            [[:progress, job.key?(CALLBACK) ? :callback : :job, job[KEY].to_s, goes_on ? :retrying : state]]
          end
        end
      end
    end
  end
end
