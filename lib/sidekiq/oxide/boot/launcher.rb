# frozen_string_literal: true

module Sidekiq
  module Oxide
    class Boot
      # Starts and stops the Server. Sidekiq's own events come at the wrong times for that: `:startup` before other
      # plugins have settled, `:quiet` only after the poller is joined, and on 7.3 there is no `:exit`.
      module Launcher
        def initialize(config, ...)
          @oxide_boot = Boot.new(config) if Core::Setup.configuration.enabled && !Core::Instance.current.server
          super
        end

        def run(...)
          @oxide_server = @oxide_boot&.start(self)
          super.tap { @oxide_server&.managers = managers }
        end

        def quiet
          @oxide_server&.quiet
          super
        end

        def stop
          super
        ensure
          stop_oxide_server
        end

        # A worker that leaves a template does this before Sidekiq's own shutdown.
        def stop_oxide_server
          @oxide_server&.stop
          @oxide_server = nil
        end

        private

        # A heartbeat can outlast its worker's lease, as in one that has left a template, so it says that the worker
        # runs the gem. The doctor reads the settings, which its own process may not have.
        def to_data
          return super unless @oxide_boot

          settings = Core::Setup.configuration
          super.merge("oxide" => %w[max_concurrency max_memory refork_after].to_h { [_1, settings.public_send(_1)] })
        end

        # Sidekiq removes its heartbeat's keys here. While Redis is silent, that would only wait out its timeouts and
        # keep the process alive past its shutdown deadline. The keys expire by themselves.
        def clear_heartbeat = (super unless Core::Instance.current.server&.worker&.cut_off?)
      end
    end
  end
end
