# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      # Calls one of the app's death handlers.
      module DeathHandlers
        # Sidekiq rescues only a StandardError here. Anything else would skip the other handlers, and send the job
        # through the retry code a second time.
        def self.call(handler, job, error, config)
          handler.call(job, error)
        rescue Sidekiq::Shutdown
          raise
        rescue Exception => e # rubocop:disable Lint/RescueException -- A handler's error must change nothing.
          Report.guarding_handlers { config.handle_exception(e, { context: "Error calling death handler", job: }) }
        end
      end
    end
  end
end
