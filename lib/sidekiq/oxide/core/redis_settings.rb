# frozen_string_literal: true

require_relative "offload"
require_relative "redis_pools"
require_relative "tls_settings"

module Sidekiq
  module Oxide
    module Core
      # Translates the app's Redis settings for the crate. The result contains passwords, and must never be logged.
      class RedisSettings
        # Stands in for a timeout that the app has turned off: every call from Rust has one.
        LONGEST_TIMEOUT = 60

        # Reads the pool of a Sidekiq config or capsule, or takes one of redis-client's configs.
        def initialize(owner = nil, redis: Compat.own_redis_pool(owner).with(&:config))
          @redis = redis
          refuse "nodes", "Redis Cluster is not supported" unless @redis.is_a?(RedisClient::Config::Common)
          return unless @redis.sentinel? && @redis.instance_variable_get(:@role) != :master

          refuse "role", "jobs can only be fetched from a master"
        end

        # Each call asks a callable password again, and rereads certificates.
        def to_h
          sentinels = @redis.sentinel? ? @redis.sentinels.map { |sentinel| server(sentinel) } : []
          timeouts = %i[connect_timeout read_timeout write_timeout].to_h do |name|
            seconds = @redis.public_send(name).to_f
            [name, seconds.positive? && seconds.finite? ? seconds : LONGEST_TIMEOUT]
          end
          { master: server(@redis), sentinels:, **timeouts }
        end

        def dump = JSON.generate(to_h)

        # Says which Redis and database this is, without a password and without asking a sentinel.
        def address = @redis.sentinel? ? "the Sentinel master #{@redis.name}/#{@redis.db}" : @redis.server_url

        # A pool like Sidekiq's, on this Redis.
        def new_pool(size) = ConnectionPool.new(size:) { RedisClientAdapter::CompatClient.new(@redis.new_client) }

        def inspect = "#<#{self.class}>"

        private

        def server(redis)
          host, port = redis.sentinel? ? [redis.name] : [redis.host, redis.port]
          address = { host: host.to_s, port: port.to_i }
          tls = TlsSettings.new(redis.ssl_params).to_h if redis.ssl?
          { **address, path: redis.path&.to_s, db: redis.db, id: redis.id&.to_s, tls:, **credentials(redis) }
        end

        # The prelude is the one place where every version of redis-client shows them.
        def credentials(redis)
          login = redis.connection_prelude.assoc("HELLO").drop(3)
          username, password = login.map { |text| String.new(text.to_s, encoding: "UTF-8") }
          refuse "password", "it is not UTF-8 text" if password && !password.valid_encoding?
          { username:, password: }
        end

        def refuse(option, reason)
          raise ConfigurationError, "sidekiq-oxide cannot honour the Redis option #{option}: #{reason}"
        end
      end
    end
  end
end
