# frozen_string_literal: true

require_relative "fake_locks"
require_relative "lock"

module Sidekiq
  module Oxide
    # Writes unique jobs together with their locks. A duplicate loses its jid, which is what Sidekiq's client returns.
    module UniquePush
      SCRIPT = RedisScript.new(Native::UNIQUE_PUSH_SCRIPT)

      class << self
        # The block is Sidekiq's own write of jobs. One script, in the client's pipeline, takes its place.
        def write(connection, pool, jobs, &)
          locks = jobs.map { |job| UniqueLock.name_for(job) if UniqueLock.needed_by?(job) }
          return yield connection, jobs if locks.none?
          return record(connection, jobs, locks, &) if connection.is_a?(PushRecording::Connection)

          writes = []
          record(PushRecording::Connection.new(connection, writes), jobs, locks, &)
          SCRIPT.call_in(connection, pool, PushRecording.arguments(writes)) do |refused|
            by_lock = locks.zip(jobs).to_h
            refused.each { |lock, holder| drop(by_lock[lock], holder) }
          end
        end

        def without_duplicates_in_tests(jobs)
          holders = {}
          kept = jobs.select do |job|
            next true unless UniqueLock.needed_by?(job)

            job[UniqueLock::KEY] = UniqueLock.name_for(job)
            digest = UniqueLock.digest_in(job)
            holder = holders[digest] ||= FakeLocks.holder(digest) || job["jid"]
            holder.equal?(job["jid"]) || drop(job, holder)
          end
          kept.tap { FakeLocks.note(_1) }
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
      end
    end
    private_constant :UniquePush
  end
end
