# frozen_string_literal: true

require_relative "lock"

module Sidekiq
  module Oxide
    module Unique
      # Under Sidekiq::Testing, a lock is held by a job that is in a fake queue or running. So clearing the jobs clears
      # the locks.
      module FakeLocks
        # The digests that have been pushed since the fake queues were last empty. No other needs a search of them.
        @pushed = {}

        class << self
          # The job for which this one is dropped, if any. `earlier` has its twins in the same push.
          def stand_in(job, earlier)
            terms = Unique::Terms.in_lock(job[Lock::KEY])
            twin = [*earlier, *holders(Lock.digest_in(job))].find { terms.met_by?(_1[Lock::KEY]) }
            extend_deadline(twin, terms.deadline / 1000.0) if twin&.key?("expires_in") && terms.deadline
            twin
          end

          # For jobs that are about to join their queues.
          def note(jobs)
            @pushed.clear if queues.all?(&:empty?)
            jobs.each { |job| @pushed[Lock.digest_in(job)] = true }
          end

          private

          def holders(digest)
            execution = Core::Execution.current
            running = execution.is_a?(Core::InlineExecution) ? execution.jobs_with_locks : []
            # Of twins that run inside one another, the innermost has taken the lock over.
            [running.uniq { Lock.digest_in(_1) }, *(queues if @pushed.key?(digest))].flat_map do |jobs|
              jobs.select { |job| job[Lock::KEY]&.start_with?(digest) && !lapsed?(job) }
            end
          end

          def queues = Sidekiq::Queues.jobs_by_queue.values

          def lapsed?(job)
            due = job["at"] || (Core::Compat.milliseconds? ? job["created_at"] / 1000.0 : job["created_at"])
            deadline = Unique::Terms.in_lock(job[Lock::KEY]).deadline
            Time.now.to_f >= [due + job["unique_for"].to_f, *deadline&.fdiv(1000)].min
          end

          def extend_deadline(job, deadline) = job[Expiry::DEADLINE] = [*job[Expiry::DEADLINE], deadline].max
        end
      end
    end
  end
end
