# frozen_string_literal: true

require_relative "group"

module Sidekiq
  module Oxide
    module Replicas
      # A process's groups, one for each Redis that it writes to.
      class Groups
        def self.current = Core::Instance.current.state_of(self) { new }

        def initialize
          @lock = ::Monitor.new
          @groups = {}
        end

        # Nil for a connection that the crate cannot imitate.
        def of(redis) = (find(Core::RedisSettings.new(redis: redis.config)) if redis.respond_to?(:config))

        def of_worker = @of_worker ||= find(Core::Instance.current.redis_settings)

        def look_again = @groups.each_value { _1&.native&.look_again }

        private

        def find(settings)
          process = Core::Instance.current.process
          key = [settings.address, Group.wanted, process]
          @groups.fetch(key) { @lock.synchronize { @groups.fetch(key) { add(key, process, settings) } } }
        end

        def add(key, process, settings)
          group = begin
            Group.new(process, settings)
          rescue ConfigurationError => e
            Core::Report.warn("wait_for_replicas does not cover #{settings.address}: #{e.message}") if key[1] != 0
            nil
          end
          @groups = @groups.reject { |(address, *), _| address == key.first }.merge(key => group)
          group
        end
      end
    end
  end
end
