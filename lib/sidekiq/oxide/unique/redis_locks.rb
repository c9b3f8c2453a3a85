# frozen_string_literal: true

require_relative "lock"

module Sidekiq
  module Oxide
    module Unique
      # The locks in Redis. It is also the sink that writes jobs together with their locks, in a script that takes the
      # place of Sidekiq's own commands.
      module RedisLocks
        SCRIPT = Core::RedisScript.new("unique/push")
        # Redis serves nobody else while a script runs, so a large push is several.
        JOBS_PER_SCRIPT = 500
        BYTES_PER_SCRIPT = 1_000_000

        class << self
          def guard(push)
            push.stored = push.stored.map do |job|
              next job unless Lock.needed_by?(job)

              lock = Lock.name_for(job)
              life = [Lock.life_until_start(job, job["at"]), Lock::SHORTEST_LIFE].max
              push.guards[job["jid"]] = [:lock, lock, life]
              job.merge(Lock::KEY => lock)
            end
            push.sink = self if push.guards.any? && push.sink.redis?
          end

          def spares?(job) = Lock.expire(job)

          def take(push)
            push.write do |pipeline, jobs, &own|
              parts(push.record(pipeline, jobs, &own)).each do |part|
                writes = Core::Push::Recording.arguments(part.flatten(1))
                SCRIPT.call_in(pipeline, push.pool, writes:) { |duplicates| duplicates.each { push.drop(*_1) } }
              end
            end
          end

          def redis? = true

          private

          # Groups the jobs' writes by script.
          def parts(writes)
            writes.each_slice(JOBS_PER_SCRIPT).flat_map do |slice|
              bytes = 0
              slice.chunk { |own| (bytes += own.sum { _1.last.to_s.bytesize }) / BYTES_PER_SCRIPT }.map(&:last)
            end
          end
        end
      end
    end
  end
end
