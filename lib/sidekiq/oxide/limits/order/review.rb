# frozen_string_literal: true

require_relative "waiting_key"

module Sidekiq
  module Oxide
    module Limits
      module Order
        # Finds the heads that have gone unannounced, as when a process without this gem has deleted a retry.
        #
        # One that has left its set is usually in its queue, which is too long to search. So it is given up only once
        # every job that was in that queue has moved on, and if it is under no other score either.
        class Review
          PATIENCE = 60

          # Whichever worker comes first makes the fleet's one look in `every` so many seconds.
          def initialize(every:, patience: PATIENCE)
            @every = every
            @patience = patience
          end

          def call
            overdue = WaitingKey::REQUEST.call(verb: "review", every: @every, patience: @patience)
            latencies = Hash.new { |known, queue| known[queue] = Sidekiq::Queue.new(queue).latency }
            # The margin is for clocks that differ.
            missing = overdue.map { |row, age| [WaitingKey.new(row), age] }
                             .select { |key, age| latencies[key.queue] <= age - (@patience / 2) }
            decide(missing.map(&:first)) if missing.any?
          end

          private

          def decide(keys)
            scores = scores_of(keys.to_set(&:id))
            keys.each do |key|
              next key.expect(scores[key.id]) if scores.key?(key.id)
              next unless key.give_up

              Core::Report.warn("job #{key.id}, the head of an ordered key of #{key.limit}, is nowhere in Redis, " \
                                "and counts as dead. Did a process without this gem remove it?")
            end
          end

          def scores_of(ids)
            [RetrySet.new, ScheduledSet.new].each_with_object({}) do |set, scores|
              set.scan(KEY) { |entry| Order.id_of(entry.item).then { scores[_1] = entry.score if ids.include?(_1) } }
            end
          end
        end
      end
    end
  end
end
