# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      # Keeps the settings and puts them into effect. Unlike an Instance, they survive a fork.
      module Setup
        @configuration = Configuration.new

        class << self
          attr_reader :configuration

          # At `require`, when nothing may be checked yet: the app can still turn the gem off.
          def apply_variables
            Features.call(:on_require, configuration)
            activate(configuration.switch(:enabled) != false)
          end

          def apply_configuration
            configuration.check { |warning| Report.warn(warning) }
            Features.call(:on_configure, configuration)
            activate(configuration.enabled)
            Instance.current.follow_settings if active?
          end

          # Whether the gem is on, by the settings that were last put into effect.
          def active? = @active

          private

          def activate(active)
            @active = active
            Push.follow_settings
            Features.call(:install_in_api) if active
            chain = Sidekiq.default_configuration.client_middleware
            active ? ClientMiddleware.install(chain) : chain.remove(ClientMiddleware)
          end
        end
      end
    end
  end
end
