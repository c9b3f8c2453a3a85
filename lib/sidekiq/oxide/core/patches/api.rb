# frozen_string_literal: true

require "sidekiq/api"

module Sidekiq
  module Oxide
    module Core
      module Patches
        # Lets Sidekiq's API pause a queue.
        module Api
          def self.patches = { Sidekiq::Queue => Queue }

          module Queue
            # Stock's is always false. Where Sidekiq Pro or another gem has these methods, theirs win.
            def paused? = super || (ClientMiddleware.installed? && Pausing::PausedQueues.include?(name))

            def pause! = defined?(super) ? super : Oxide.pause(name)

            def unpause! = defined?(super) ? super : Oxide.resume(name)
          end
        end
      end
    end
  end
end
