# frozen_string_literal: true

require "sidekiq/api"

module Sidekiq
  module Oxide
    module Pausing
      # Lets Sidekiq's API pause a queue. Where Sidekiq Pro or another gem has these methods, theirs win.
      module QueuePatch
        def self.install = Core::Patches.apply(Sidekiq::Queue, self)

        # Stock's is always false.
        def paused? = super || (Core::ClientMiddleware.installed? && PausedQueues.include?(name))

        def pause! = defined?(super) ? super : Oxide.pause(name)

        def unpause! = defined?(super) ? super : Oxide.resume(name)
      end
    end
  end
end
