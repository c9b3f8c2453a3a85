# frozen_string_literal: true

module Sidekiq
  module Oxide
    # The set of paused queues: in Redis, or in memory under Sidekiq::Testing.
    module PausedQueues
      # Sidekiq Pro's name for it.
      KEY = "paused"

      @in_memory = Set.new

      class << self
        def add(name) = Setup.testing? ? !@in_memory.add?(name).nil? : Sidekiq.redis { _1.sadd(KEY, name) }.positive?

        def remove(name)
          Setup.testing? ? !@in_memory.delete?(name).nil? : Sidekiq.redis { _1.srem(KEY, name) }.positive?
        end

        def names = Setup.testing? ? @in_memory.to_a : Sidekiq.redis { _1.smembers(KEY) }
      end
    end
    private_constant :PausedQueues
  end
end
