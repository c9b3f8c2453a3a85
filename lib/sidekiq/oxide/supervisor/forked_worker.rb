# frozen_string_literal: true

module Sidekiq
  module Oxide
    class Supervisor
      # Makes a supervisor's new child into a process that Sidekiq can start as if it had loaded the app itself.
      module ForkedWorker
        # Sidekiq warms the heap up as it starts. The supervisor has done so already, and compacting it again would copy
        # the pages that the workers share.
        module WarmedUp
          def warmup = true
        end

        # Where Sidekiq keeps the process's identity, once anything has asked for it.
        IDENTITY_VARIABLES = %i[@@identity @@process_nonce].freeze

        class << self
          def prepare(index)
            forget_identity
            # systemd would take one worker's STOPPING for the whole service's.
            ENV.delete("NOTIFY_SOCKET")
            ::Process.singleton_class.prepend(WarmedUp) if ::Process.respond_to?(:warmup)
            ::Process.setproctitle("sidekiq #{Sidekiq::VERSION} starting")
            ForkHooks::AFTER.each { |hook| hook.call(index) }
          end

          private

          def forget_identity
            (IDENTITY_VARIABLES & Component.class_variables).each { |name| Component.remove_class_variable(name) }
            Thread.current["sidekiq_tid"] = nil
          end
        end
      end
    end
  end
end
