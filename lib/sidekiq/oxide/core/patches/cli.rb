# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      module Patches
        # Forks the workers, where the settings ask for a supervisor.
        module CLI
          private

          # The gem is loaded from within `run`, too late to wrap that. This is the method that `run` calls once the app
          # is loaded, and before it traps signals, reaches Redis, takes an identity and fires `:startup`. A worker
          # returns from here and does all that for itself, as stock does. The supervisor never returns.
          def rails_app?
            Supervisor::Supervision.fork_workers(config)
            super
          end
        end
      end
    end
  end
end
