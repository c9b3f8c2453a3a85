# frozen_string_literal: true

require_relative "enqueue_status"
require_relative "fake_locks"
require_relative "lock"
require_relative "moved_entry"

module Sidekiq
  module Oxide
    module Unique
      # Writes unique jobs together with their locks. A duplicate loses its jid, which is what Sidekiq's client returns.
      module PushStep
        SCRIPT = Core::RedisScript.new("unique/push")
        # Redis serves nobody else while a script runs, so a large push is several.
        JOBS_PER_SCRIPT = 500
        BYTES_PER_SCRIPT = 1_000_000

        class << self
          # The block is Sidekiq's own write of jobs. Our script, on the client's connection, takes its place.
          #
          # After an error the same jobs may come again, with those that an earlier script has found to be duplicates.
          def write(connection, pool, jobs, &)
            jobs = jobs.select { |job| job["jid"] }
            locks = jobs.map { |job| Lock.name_for(job) if Lock.needed_by?(job) }
            return jobs.empty? || yield(connection, jobs) if locks.none?
            return jobs.zip(locks) { |job, lock| record(connection, job, lock, &) } if recording?(connection)

            send_in_scripts(connection, pool, jobs.zip(locks), &)
          end

          def without_duplicates_in_tests(jobs)
            twins = Hash.new { |all, digest| all[digest] = [] }
            kept = jobs.select do |job|
              next true unless Lock.needed_by?(job)

              job[Lock::KEY] = Lock.name_for(job)
              earlier = twins[Lock.digest_in(job)]
              twin = FakeLocks.stand_in(job, earlier)
              twin ? drop(job, twin["jid"]) : earlier << job
            end
            kept.tap { FakeLocks.note(_1) }
          end

          def drop(job, holder)
            job_class = (job["wrapped"] || job["class"]).to_s
            Core::Report.info("a #{job_class} is not pushed, because job #{holder} holds its unique lock")
            Core::Instance.current.process.count_duplicate(job["queue"].to_s, job_class) unless Core::Setup.testing?
            job["jid"] = nil
          end

          private

          def recording?(connection) = connection.is_a?(Core::PushRecording::Connection)

          def send_in_scripts(connection, pool, jobs_with_locks, &)
            by_jid = jobs_with_locks.to_h { |job, _lock| [job["jid"].to_s, job] }
            writes = jobs_with_locks.map do |job, lock|
              [].tap { |own| record(Core::PushRecording::Connection.new(connection, own), job, lock, &) }
            end
            parts(writes).each do |part|
              SCRIPT.call_in(connection, pool, writes: Core::PushRecording.arguments(part.flatten(1))) do |duplicates|
                duplicates.each { |jid, holder| drop(by_jid[jid], holder) }
              end
            end
          end

          # Groups the jobs' writes by script.
          def parts(writes)
            writes.each_slice(JOBS_PER_SCRIPT).flat_map do |slice|
              bytes = 0
              slice.chunk { |own| (bytes += own.sum { _1.last.to_s.bytesize }) / BYTES_PER_SCRIPT }.map(&:last)
            end
          end

          # Sidekiq sends the same hashes again after a failover, when they must still look new. So it is given copies.
          def record(recording, job, lock)
            recording.lock(lock, [Lock.life_until_start(job, job["at"]), Lock::SHORTEST_LIFE].max) if lock
            yield recording, [lock ? job.merge(Lock::KEY => lock) : job]
          end
        end
      end
    end
  end
end
