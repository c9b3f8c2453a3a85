# frozen_string_literal: true

require_relative "lock"

module Sidekiq
  module Oxide
    # Under Sidekiq::Testing, a lock is held by a job that is in a fake queue or running. So clearing the jobs clears
    # the locks.
    module FakeLocks
      # The digests that have been pushed since the fake queues were last empty. No other needs a search of them.
      @pushed = {}

      class << self
        # The jid of the job that holds the lock, if any.
        def holder(digest)
          running = Execution.current.is_a?(InlineExecution) ? Execution.current.jobs_with_locks : []
          [running, *(queues if @pushed.key?(digest))].each do |jobs|
            found = jobs.find { |job| job[UniqueLock::KEY]&.start_with?(digest) && !lapsed?(job) }
            return found["jid"] if found
          end
          nil
        end

        # For jobs that are about to join their queues.
        def note(jobs)
          @pushed.clear if queues.all?(&:empty?)
          jobs.each { |job| @pushed[UniqueLock.digest_in(job)] = true }
        end

        private

        def queues = Sidekiq::Queues.jobs_by_queue.values

        def lapsed?(job)
          due = job["at"] || (Compat.milliseconds? ? job["created_at"] / 1000.0 : job["created_at"])
          Time.now.to_f >= due + job["unique_for"].to_f
        end
      end
    end
    private_constant :FakeLocks
  end
end
