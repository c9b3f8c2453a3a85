# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      # Keeps a worker's Ruby pools on the Redis that the crate uses. Otherwise a job is acked on one server, while what
      # it pushed lies on another, where nothing fetches it.
      class RedisPools
        # The settings of the Redis that stock Sidekiq would fetch from.
        attr_reader :settings

        # Sidekiq has a pool for each capsule and one for itself. Each keeps the settings that held at its first use.
        def initialize(config)
          @config = config
          @settings = RedisSettings.new(config.capsules.values.first || config)
          refuse_split_capsules
          repoint_internal_pool
          @pools = [config, *config.capsules.values].map { |owner| Compat.own_redis_pool(owner) }
          @client_configs = @pools.map { |pool| pool.with(&:config) }
          @master_generation = 0
        end

        # Stock's threads find a lost master as they fetch. Here the pools lie idle, and the next job's push would go to
        # the old master, or fail on it.
        def follow(master_generation)
          return if master_generation == @master_generation

          @master_generation = master_generation
          @client_configs.select(&:sentinel?).each(&:reset)
          @pools.each { |pool| pool.reload(&:close) }
        end

        def inspect = "#<#{self.class}>"

        private

        def refuse_split_capsules
          addresses = @config.capsules.transform_values { |capsule| RedisSettings.new(capsule).address }
          return if addresses.values.uniq.size <= 1

          raise ConfigurationError, "sidekiq-oxide needs one Redis for all capsules, but " \
                                    "#{addresses.map { |name, address| "#{name} uses #{address}" }.join(" and ")}"
        end

        # Due jobs, cron jobs and dead jobs are written through this pool.
        def repoint_internal_pool
          internal = RedisSettings.new(@config).address
          return if internal == settings.address

          Report.warn("Sidekiq's internal pool was on #{internal}, but jobs are fetched from #{settings.address}, " \
                      "which it now uses too. Set config.redis before anything uses Redis")
          @config.instance_variable_set(:@redis, settings.new_pool(Compat.own_redis_pool(@config).size))
        end
      end
    end
  end
end
