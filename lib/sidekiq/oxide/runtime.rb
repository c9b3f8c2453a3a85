# frozen_string_literal: true

module Sidekiq
  module Oxide
    # This process's native objects. Each is made at its first use, and again in a forked child.
    module Runtime
      FLUSH_TIMEOUT = 3

      @configuration = Configuration.new
      @lock = ::Monitor.new

      class << self
        attr_reader :configuration
        # The running Server, if this process has one.
        attr_accessor :server

        # At `require`, when nothing may be checked yet: the app can still turn the gem off.
        def apply_variables
          return if configuration.switch(:enabled) == false

          ClientMiddleware.install
          Tracing.displace_instrumentation if configuration.switch(:tracing)
        end

        def apply_configuration
          configuration.check { |warning| Report.warn(warning) }
          return ClientMiddleware.uninstall unless configuration.enabled

          ClientMiddleware.install
          Tracing.displace_instrumentation if configuration.tracing
          @lock.synchronize { retire_process if @process && !server && @process_settings != process_settings }
        end

        def process
          process = @process
          process && !process.inherited? ? process : @lock.synchronize { build_process }
        end

        def redis_settings = @redis_settings ||= RedisSettings.new(Sidekiq.default_configuration)

        # Yields connections that are not Sidekiq's. The block runs again if the password has changed meanwhile.
        def with_pool
          pool, settings = @lock.synchronize { current_pool }
          yield pool
        rescue RedisError
          raise if settings == (fresh = redis_settings.dump)

          pool.update(@pool_settings = fresh)
          yield pool
        end

        def status = JSON.parse(with_pool(&:status))

        def testing? = defined?(Sidekiq::Testing) && (Testing.fake? || Testing.inline?)

        # Exports the spans that are queued. Once is enough for a collector that does not answer.
        def flush
          return unless @process

          @process.flush_traces(FLUSH_TIMEOUT)
          Report.events(@process)
        end

        private

        def build_process
          return @process if @process && !@process.inherited?

          # Exit hooks run last first, and an app's own may still push.
          @flush_at_exit ||= at_exit { flush }
          process = @process = Native::Process.new(@process_settings = process_settings)
          Report.events(process)
          process
        end

        def retire_process
          flush
          @process = nil
        end

        def process_settings
          JSON.generate(tracing: Tracing.wanted?(configuration), trace_parent_window: configuration.trace_parent_window,
                        sample_interval: configuration.sample_interval)
        end

        def current_pool
          @pool = Native::Pool.new(process, @pool_settings = redis_settings.dump) if !@pool || @pool.inherited?
          [@pool, @pool_settings]
        end
      end
    end
    private_constant :Runtime
  end
end
