# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Telemetry
      # What each class of job costs. It needs no `metrics_port`.
      module ClassCosts
        class << self
          # The whole fleet's figures, from Redis. "span_seconds" says how far back they go, which is 55 to 60 minutes.
          # "classes" has a hash for each, the one that took the most time first, with "class", "runs", "failures",
          # "seconds", "cpu_seconds", "gvl_wait_seconds", "allocations" and "memory_growth_bytes".
          def of_fleet = JSON.parse(Core::Instance.current.with_pool { Native::Fleet.costs(_1) })
        end
      end
    end
  end
end
