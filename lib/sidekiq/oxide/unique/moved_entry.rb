# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Unique
      # Has the lock of a scheduled job or a retry follow it, when Sidekiq's API moves it to another time.
      module MovedEntry
        def reschedule(at)
          super.tap { Lock.move(item, at) if Core::Setup.active? && item.key?(Lock::KEY) }
        end
      end
    end
  end
end
