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

          def take(push)
            push.write do |pipeline, jobs, &own|
              writes = Core::Push::Recording.arguments(push.record(pipeline, jobs, &own).first)
              if writes in [{ target: mark, value: leeway }, { kind: :schedule, target: at, value: payload }]
                SCRIPT.call_in(pipeline, push.pool, mark:, leeway:, at:, payload:) { nil }
              else
                # A plugin's patch of Sidekiq's write has made something else of it.
                Unique::RedisLocks::SCRIPT.call_in(pipeline, push.pool, writes:) { nil }
              end
            end
          end

          def redis? = true
        end
      end
    end
  end
end
