# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Pausing
      # The jobs that fetches have set aside for paused classes, as `src/limits/lua/held.lua` keeps them.
      module HeldJobs
        INDEX = "oxide:v1:held-lists"
        LIST_PREFIXES = %w[oxide:v1:held-first: oxide:v1:held:].freeze
        RESUME = Core::RedisScript.new(Native::RESUME_SCRIPT)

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
            lists.select { |name, _| name == job_class }.each do |list|
              nil while RESUME.call(list, keys: [Native::NEVER_SET]) == 1
            end
          end
        end
      end
    end
  end
end
