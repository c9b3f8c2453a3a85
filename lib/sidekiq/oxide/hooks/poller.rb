# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Hooks
      # An outage while Sidekiq prunes dead processes ends its poller's thread. The error is then raised again
      # at quiet, where it would end the process without letting jobs finish.
      module Poller
        private

        def cleanup
          super unless Runtime.server&.worker&.cut_off?
        rescue *Morgue::REDIS_ERRORS => e
          Report.warn("dead processes were not pruned from the Busy page: #{e.message}")
        end
      end
    end
  end
end
