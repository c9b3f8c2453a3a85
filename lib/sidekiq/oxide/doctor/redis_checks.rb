# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Doctor
      # Whether Redis will keep what it is given.
      class RedisChecks
        NEARLY_FULL = 0.8
        WRITE_STATUSES = %w[aof_last_write_status rdb_last_bgsave_status].freeze

        def initialize
          @info = ask("INFO").to_s.scan(/^(\w+):(.*?)\r?$/).to_h
        end

        def findings
          return [eviction, fullness, persistence, failed_saves] if @info.any?

          [Finding.advice("redis", "Redis refuses INFO, so its eviction and persistence were not checked.",
                          "Allow INFO, or check by hand that it has noeviction and appendonly.")]
        end

        private

        # Nil where an ACL or a host forbids the command.
        def ask(*command)
          Sidekiq.redis { _1.call(*command) }
        rescue RedisClient::CommandError
          nil
        end

        def limit = @info["maxmemory"].to_i

        def eviction
          policy = @info.fetch("maxmemory_policy", "noeviction")
          return if policy == "noeviction"

          remedy = "Set maxmemory-policy to noeviction, and keep caches in another Redis."
          if policy.start_with?("allkeys") && limit.positive?
            Finding.loss("eviction", "When Redis is full, #{policy} deletes queues with all their jobs.", remedy)
          elsif limit.positive?
            Finding.advice("eviction", "When Redis is full, #{policy} deletes unique locks and rate counts.", remedy)
          else
            Finding.advice("eviction", "Redis will delete keys under #{policy} once it is given a maxmemory.", remedy)
          end
        end

        def fullness
          return unless limit.positive? && (share = @info["used_memory"].to_f / limit) >= NEARLY_FULL

          Finding.advice("redis_memory", "Redis is #{(share * 100).round}% full, and a full one refuses pushes.",
                         "Give it more memory, or work off the backlog and the dead set.")
        end

        def persistence
          return if @info["aof_enabled"] != "0"

          remedy = "Set appendonly to yes."
          if ask("CONFIG", "GET", "save")&.fetch("save", nil) == ""
            Finding.loss("persistence", "Redis saves nothing to disk. If it restarts, it comes back empty, and " \
                                        "empties its replicas too.", remedy)
          elsif @info["connected_slaves"].to_i.zero?
            Finding.loss("persistence", "Redis has no append-only file and no replica. If it crashes, the jobs " \
                                        "since its last snapshot are gone.", remedy)
          else
            Finding.advice("persistence", "Redis has no append-only file. If it restarts before a replica takes " \
                                          "over, the jobs since its last snapshot are gone.", remedy)
          end
        end

        def failed_saves
          return unless @info.values_at(*WRITE_STATUSES).include?("err")

          Finding.loss("persistence", "Redis could not write to its disk, so a restart loses the jobs since then.",
                       "Look in Redis's log for the cause, such as a full disk.")
        end
      end
    end
  end
end
