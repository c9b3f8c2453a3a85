# frozen_string_literal: true

require_relative "../core/fake_queues"
require_relative "mark"

module Sidekiq
  module Oxide
    module Debounce
      # Under Sidekiq::Testing, a push replaces its twin in the fake queues. It follows
      # `src/features/debounce/replacing.lua`.
      module FakeSchedule
        DEADLINE = "oxide_debounce_until"

        class << self
          def add(_push, job, leeway) = job[DEADLINE] = job["at"] + leeway

          def watch(push) = push.listeners << ->(_written, _dropped) { keep_last_twins }

          private

          def keep_last_twins
            waiting = Core::FakeQueues.jobs.select { _1.key?(DEADLINE) }
            waiting.group_by { Mark.digest_in(_1) }.each_value do |twins|
              *earlier, last = twins.sort_by.with_index { |job, index| [job["created_at"], index] }
              last[DEADLINE] = twins.map { _1[DEADLINE] }.min
              last["at"] = [last["at"], last[DEADLINE]].min
              earlier.each { Core::FakeQueues.remove(_1, :continued) }
            end
          end
        end
      end
    end
  end
end
