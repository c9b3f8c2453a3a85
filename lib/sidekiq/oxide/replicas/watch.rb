# frozen_string_literal: true

require_relative "../core/server_part"
require_relative "groups"

module Sidekiq
  module Oxide
    module Replicas
      # A worker's eye on the replicas.
      class Watch < Core::ServerPart
        def start
          warning = @server.config.redis { restart_warning(_1) }
          Core::Report.warn(warning) if warning
        rescue *REDIS_ERRORS
          # Managed servers refuse CONFIG, and do not restart a master in place.
        end

        def watch = Groups.current.look_again

        private

        # No wait helps against this: the replicas follow the master into emptiness.
        def restart_warning(redis)
          return unless redis.call("INFO", "replication").include?("state=online")
          return if redis.call("INFO", "persistence").include?("aof_enabled:1")
          return unless redis.call("CONFIG", "GET", "save").to_h["save"] == ""

          "the Redis master has replicas, but saves nothing to disk. If it restarts before a failover, it comes back " \
            "empty and empties its replicas too. Turn on appendonly, or do not let it restart by itself"
        end
      end
    end
  end
end
