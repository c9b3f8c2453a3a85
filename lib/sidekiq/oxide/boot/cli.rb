# frozen_string_literal: true

require_relative "../supervisor/supervision"

module Sidekiq
  module Oxide
    class Boot
      # Has the `sidekiq` command fork its workers, where the settings ask for a supervisor.
      module CLI
        # At `require`, while the command is loading the app.
        def self.install = (Core::Patches.apply(Sidekiq::CLI, self) if Supervisor::Supervision.prepare)

        def launch(signal_pipe)
          refork = Supervisor::Supervision.refork
          refork ? refork.launch(self, signal_pipe) { super } : super
        end

        private

        # The gem is loaded from within `run`, too late to wrap that. This is the method that `run` calls once the app
        # is loaded, and before it traps signals, reaches Redis, takes an identity and fires `:startup`. A worker
        # returns from here and does all that for itself, as stock does. The supervisor never returns.
        def rails_app?
          if Supervisor::Supervision.forks?
            require_relative "../boot"
            require_relative "../supervisor"
            Supervisor.new(config, Supervisor::Supervision.processes).run unless Boot.missing_method
          end
          super
        end
      end
    end
    private_constant :Boot
  end
end
