# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Pausing
      # The set of paused queues: in Redis, or in memory under Sidekiq::Testing.
      module PausedQueues
        # Sidekiq Pro's name for it.
        KEY = "paused"

        @in_memory = Set.new

        class << self
          def name_of(queue)
            return queue.to_s if (queue.is_a?(String) || queue.is_a?(Symbol)) && !queue.empty?

            raise ArgumentError, "a queue's name must be a String or Symbol that is not empty, not #{queue.inspect}"
          end

          def add(name)
            Core::Setup.testing? ? !@in_memory.add?(name).nil? : Sidekiq.redis { _1.sadd(KEY, name) }.positive?
          end

          def remove(name)
            Core::Setup.testing? ? !@in_memory.delete?(name).nil? : Sidekiq.redis { _1.srem(KEY, name) }.positive?
          end

          # An app may use the key for something else, and then no queue is paused.
          def include?(name)
            Core::Setup.testing? ? @in_memory.include?(name) : Sidekiq.redis { _1.call("SISMEMBER", KEY, name) } == 1
          rescue RedisClient::CommandError => e
            e.message.start_with?("WRONGTYPE") ? false : raise
          end

          def names = Core::Setup.testing? ? @in_memory.to_a : Sidekiq.redis { _1.smembers(KEY) }
        end
      end
    end
  end
end
