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
            apply_encryption_keys(configuration.switch(:enabled) != false)
            return if configuration.switch(:enabled) == false

            ClientMiddleware.install
            Tracing.displace_instrumentation if configuration.switch(:tracing)
            ReliablePush.setting = configuration.reliable_push
          end

          def apply_configuration
            configuration.check { |warning| Report.warn(warning) }
            apply_encryption_keys(configuration.enabled)
            ReliablePush.configure(configuration.enabled && configuration.reliable_push)
            return ClientMiddleware.uninstall unless configuration.enabled

            ClientMiddleware.install
            Encryption::Hooks.install_in_client
            Tracing.displace_instrumentation if configuration.tracing
            Instance.current.follow_settings
          end

          def testing? = defined?(Sidekiq::Testing) && (Testing.fake? || Testing.inline?)

          private

          # Wrong keys raise even with the gem off, since a push must not go on in clear.
          def apply_encryption_keys(enabled) = Encryption.configure(configuration.encryption_keys, enabled:)
        end
      end
    end
  end
end
