# frozen_string_literal: true

module Sidekiq
  module Oxide
    # Wraps Sidekiq where it has no hook.
    module Patches
      # Startup events come before plugins have settled, `:quiet` after the poller is joined, and 7.3 has no `:exit`.
      module Launcher
        def initialize(config, ...)
          @oxide_boot = Boot.new(config) if Setup.configuration.enabled && !Instance.current.server
          super
        end

        def run(...)
          @oxide_server = @oxide_boot&.start(self)
          super
        end

        def quiet
          @oxide_server&.quiet
          super
        end

        def stop
          super
        ensure
          @oxide_server&.stop
          @oxide_server = nil
        end

        private

        # On a silent link this would only wait out its timeouts, past the shutdown deadline. The keys expire.
        def clear_heartbeat = (super unless Instance.current.server&.worker&.cut_off?)
      end
    end
    private_constant :Patches
  end
end
