# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      # This process's state. A forked child has none of its parent's threads, so it starts with an Instance of its own.
      # Each native object is made at its first use.
      class Instance
        FLUSH_TIMEOUT = 3

        @lock = ::Monitor.new

        class << self
          def current
            instance = @current
            instance&.pid == ::Process.pid ? instance : @lock.synchronize { renew }
          end

          # Exit hooks run last first, and an app's own may still push. A child inherits the hook.
          def flush_at_exit = @flush_at_exit ||= at_exit { current.flush }

          private

          def renew
            @current = new unless @current&.pid == ::Process.pid
            @current
          end
        end

        attr_reader :pid, :redis_pools
        # The running Server, if this process has one.
        attr_accessor :server

        def initialize
          @pid = ::Process.pid
          @states = {}
          @lock = ::Monitor.new
        end

        def process = @process || @lock.synchronize { @process || build_process }

        # The native process keeps the settings that it was made with, so a change replaces it, unless a worker uses it.
        def follow_settings
          @lock.synchronize do
            next if @process.nil? || server || @process_settings == process_settings

            flush
            stop_threads
            @process = nil
          end
        end

        # What a feature keeps for this process. A block makes it, if there is none yet.
        def state_of(feature) = @states[feature] || (@lock.synchronize { @states[feature] ||= yield } if block_given?)

        def redis_settings = @redis_settings ||= RedisSettings.new(Sidekiq.default_configuration)

        # A worker uses its capsules' Redis, which may not be the one that an earlier call found.
        def redis_pools=(pools)
          @lock.synchronize do
            @redis_pools = pools
            @redis_settings = pools.settings
            @pool = nil
          end
        end

        # Yields connections that are not Sidekiq's. The block runs again if the password has changed meanwhile.
        def with_pool
          pool, settings = @lock.synchronize { current_pool }
          Offload.call { yield pool }
        rescue RedisError
          raise if settings == (fresh = redis_settings.dump)

          pool.update(@pool_settings = fresh)
          Offload.call { yield pool }
        end

        # The same, on the Redis that Sidekiq's API would use: inside `Sidekiq::Client.via`, that pool's.
        def with_pool_via(&)
          via = Thread.current[:sidekiq_redis_pool] or return with_pool(&)
          settings = RedisSettings.new(redis: via.with(&:config))
          dump = settings.dump
          pool = @lock.synchronize { (@via_pools ||= {})[settings.address] ||= Native::Pool.new(process, dump) }
          pool.update(dump)
          Offload.call { yield pool }
        end

        def status = JSON.parse(with_pool { Native::Fleet.status(_1) })

        # Logs what the crate has to say. A worker has a thread for that; any other process does it in passing.
        def report_events
          Report.events(@process) if !server && @process&.events?
        end

        # A supervisor forks only while it runs no native thread. False if one is still busy.
        def stop_threads = @process.nil? || Native::Supervisor.stop_threads(@process, FLUSH_TIMEOUT)

        # Exports the metrics, and the spans that are queued.
        def flush
          return unless @process

          @process.flush_telemetry(FLUSH_TIMEOUT)
          Report.events(@process)
        end

        private

        def build_process
          Instance.flush_at_exit
          process = @process = Native::Process.new(@process_settings = process_settings)
          Features.call(:on_process, process)
          Report.events(process)
          process
        end

        def process_settings = JSON.generate({}.merge(*Features.call(:process_settings, Setup.configuration)))

        def current_pool
          @pool ||= Native::Pool.new(process, @pool_settings = redis_settings.dump)
          [@pool, @pool_settings]
        end
      end
    end
  end
end
