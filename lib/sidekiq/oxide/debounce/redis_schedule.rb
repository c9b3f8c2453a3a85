# frozen_string_literal: true

require_relative "../unique"
require_relative "mark"

module Sidekiq
  module Oxide
    module Debounce
      # Has Redis replace each job's waiting twin, in the script that writes the job. It is also the sink of the
      # usual push, of one job that no batch or waiter follows.
      module RedisSchedule
        SCRIPT = Core::RedisScript.new("debounce/push")

        class << self
          # `leeway` is the seconds for which later pushes may put the job off.
          def add(push, job, leeway) = push.guards[job["jid"]] = [:debounce, job[Mark::KEY], leeway]

          def watch(push)
            return unless push.guards.any? && push.sink.redis?

            push.sink = push.jobs.one? && !Unique::Terms.scope(push.jobs.first) ? self : Unique::RedisLocks
          end

          # The general script takes what the short one leaves, and whatever else a plugin's patch has made of the job.
          def take(push)
            writes = nil
            push.write do |pipeline, jobs, &own|
              writes = push.record(pipeline, jobs, &own).first
              next unless writes in [[_, mark, leeway], [:schedule, at, payload]]

              SCRIPT.call_in(pipeline, push.pool, mark:, leeway: (leeway * 1000).ceil, at:, payload:) do |reply|
                writes = nil if reply == 1
              end
            end
            return unless writes

            push.pool.with { Unique::RedisLocks::SCRIPT.call_on(_1, writes: Core::Push::Recording.arguments(writes)) }
          end

          def redis? = true
        end
      end
    end
  end
end
