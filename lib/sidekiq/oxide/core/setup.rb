# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      # Holds the settings and puts them into effect. Unlike an Instance, they survive a fork.
      module Setup
        @configuration = Configuration.new

        class << self
          attr_reader :configuration

          # At `require`, when nothing may be checked yet: the app can still turn the gem off.
          def apply_variables
            Features.call(:on_require, configuration)
            ClientMiddleware.install unless configuration.switch(:enabled) == false
          end

          def apply_configuration
            configuration.check { |warning| Report.warn(warning) }
            Features.call(:on_configure, configuration)
            return ClientMiddleware.uninstall unless configuration.enabled

            ClientMiddleware.install
            Instance.current.follow_settings
          end

          def testing? = defined?(Sidekiq::Testing) && (Testing.fake? || Testing.inline?)
        end
      end
    end
  end
end
