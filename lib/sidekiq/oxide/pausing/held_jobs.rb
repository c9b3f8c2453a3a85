# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Pausing
      # The jobs that fetches have set aside for paused classes, as `src/features/limits/lua/held.lua` keeps them.
      module HeldJobs
        INDEX = Native::Keys::HELD_LISTS
        LIST_PREFIXES = [Native::Keys::HELD_FIRST_PREFIX, Native::Keys::HELD_PREFIX].freeze
        RESUME = Core::RedisScript.new("limits/resume")

        class << self
          # Each class and queue that has held jobs.
          def lists = Sidekiq.redis { _1.call("SMEMBERS", INDEX) }.map { |list| list.split("@", 2) }

          def queues = lists.map(&:last).uniq

          # By class.
          def counts
            keys = lists.product(LIST_PREFIXES).to_h { |(name, queue), prefix| ["#{prefix}#{name}@#{queue}", name] }
            sizes = Sidekiq.redis { |redis| redis.pipelined { |all| keys.each_key { |key| all.call("LLEN", key) } } }
            keys.values.zip(sizes).each_with_object(Hash.new(0)) { |(name, size), counts| counts[name] += size }
          end

          # Our fetch would find them where they are, but other workers and scalers see only the queue.
          def return_to_queues(job_class)
            lists.select { |name, _| name == job_class }.map(&:last).each do |queue|
              nil while RESUME.call(class: job_class, queue:) == 1
            end
          end
        end
      end
    end
  end
end
