# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Limits
      # The keys that a job has put off. Redis gives them no slot meanwhile. This process also remembers its own, as it
      # may have fetched a few of their jobs ahead.
      module SnoozedKeys
        SNOOZE = Core::RedisScript.new("limits/snooze_key")
        # A job that was fetched ahead goes back by itself well within this many seconds.
        REMEMBERED = 5

        @recent = {}.freeze

        class << self
          def add(semaphore, seconds)
            now = Core::Clock.monotonic
            SNOOZE.call(semaphore:, ms: (seconds * 1000).ceil)
            @recent = @recent.select { |_, ends| ends > now }.update(semaphore => now + [seconds, REMEMBERED].min)
          end

          def any_in?(place)
            return false if @recent.empty?

            now = Core::Clock.monotonic
            @recent.any? { |_, ends| ends > now } && place.split(/[| ]/).any? { @recent.fetch(_1, now) > now }
          end
        end
      end
    end
  end
end
