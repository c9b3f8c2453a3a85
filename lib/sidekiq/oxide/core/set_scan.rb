# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      # Sidekiq's sorted sets have no index and can be huge, so a look for a text in one gives up after some steps.
      module SetScan
        STEP = 1000

        # An enumerator of each matching entry and its score.
        def self.matches(set, pattern, most_steps:)
          Enumerator.new do |matches|
            cursor = "0"
            most_steps.times do
              cursor, page = Sidekiq.redis { _1.call("ZSCAN", set, cursor, "MATCH", pattern, "COUNT", STEP) }
              page.each_slice(2) { matches << _1 }
              break if cursor == "0"
            end
          end
        end
      end
    end
  end
end
