# frozen_string_literal: true

require "sidekiq/api"

module Sidekiq
  module Oxide
    module Pausing
      # Lets Sidekiq's API pause a queue. Where Sidekiq Pro or another gem has these methods, theirs win.
      module QueuePatch
        # Stock's is always false.
        def paused? = super || (Core::Setup.active? && PausedQueues.include?(name))

        def pause! = defined?(super) ? super : Oxide.pause(name)

        def unpause! = defined?(super) ? super : Oxide.resume(name)
      end
    end
  end
end
