# frozen_string_literal: true

module Sidekiq
  module Oxide
    # Holds the settings and puts them into effect. Unlike an Instance, they survive a fork.
    module Setup
      @configuration = Configuration.new

      class << self
        attr_reader :configuration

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
          Instance.current.follow_settings
        end

        def testing? = defined?(Sidekiq::Testing) && (Testing.fake? || Testing.inline?)
      end
    end
    private_constant :Setup
  end
end
