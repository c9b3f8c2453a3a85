# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Patches
      # Learns whether a failed job will be retried, which depends on blocks that must not be called twice.
      # The retry code writes to Redis for a retry or a burial, and only a burial goes on to the death handlers.
      module JobRetry
        class << self
          def install(config)
            Sidekiq::JobRetry.prepend(self)
            config.death_handlers << ->(_job, _error) { Thread.current[:oxide_retrying] = false }
          end

          # A failure ends its processor's thread, so the answer is never an earlier job's.
          def retrying? = Thread.current[:oxide_retrying]
        end

        def redis(&) = super.tap { Thread.current[:oxide_retrying] = true }
      end
    end
  end
end
