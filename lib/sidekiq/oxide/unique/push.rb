# frozen_string_literal: true

require_relative "lock"

module Sidekiq
  module Oxide
    # Writes unique jobs together with their locks. A duplicate loses its jid, which is what Sidekiq's client returns.
    module UniquePush
      class << self
        # The block is Sidekiq's own write of jobs. One script, in the client's pipeline, takes its place.
        def write(connection, jobs, &)
          locks = jobs.map { |job| UniqueLock.name_for(job) if UniqueLock.needed_by?(job) }
          return yield connection, jobs if locks.none?
          return record(connection, jobs, locks, &) if connection.is_a?(PushRecording::Connection)

          writes = []
          record(PushRecording::Connection.new(connection, writes), jobs, locks, &)
          connection.call("EVAL", Native::UNIQUE_PUSH_SCRIPT, 0, *PushRecording.arguments(writes)) do |refused|
            by_lock = locks.zip(jobs).to_h
            refused.each { |lock, holder| drop(by_lock[lock], holder) }
          end
        end

        # Under Sidekiq::Testing, a lock is held by a job that is in a fake queue or running. So clearing the jobs
        # clears the locks.
        def without_duplicates_in_tests(jobs)
          running = Execution.current.jobs_with_locks if Execution.current.is_a?(InlineExecution)
          holders = [*Job.jobs, *running].select { locked_in_tests?(_1) }
          holders = holders.to_h { |job| [UniqueLock.digest_in(job), job["jid"]] }
          jobs.select do |job|
            next true unless UniqueLock.needed_by?(job)

            job[UniqueLock::KEY] = UniqueLock.name_for(job)
            holder = holders[UniqueLock.digest_in(job)] ||= job["jid"]
            holder.equal?(job["jid"]) || drop(job, holder)
          end
        end

        def drop(job, holder)
          job_class = (job["wrapped"] || job["class"]).to_s
          Report.info("a #{job_class} is not pushed, because job #{holder} holds its unique lock")
          Instance.current.process.count_duplicate(job["queue"].to_s, job_class) unless Setup.testing?
          job["jid"] = nil
        end

        private

        # Sidekiq sends the same hashes again after a failover, when they must still look new. So it is given copies.
        def record(recording, jobs, locks)
          jobs.zip(locks) do |job, lock|
            recording.lock(lock, UniqueLock.life(job, job["at"])) if lock
            yield recording, [lock ? job.merge(UniqueLock::KEY => lock) : job]
          end
        end

        def locked_in_tests?(job)
          return false unless job.key?(UniqueLock::KEY)

          due = job["at"] || (Compat.milliseconds? ? job["created_at"] / 1000.0 : job["created_at"])
          Time.now.to_f < due + job["unique_for"].to_f
        end
      end
    end
    private_constant :UniquePush
  end
end
