# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      module Patches
        # An outage while Sidekiq prunes dead processes ends its poller's thread. The error is then raised again
        # at quiet, where it would end the process without letting jobs finish.
        module Poller
          private

          def cleanup
            super unless Instance.current.server&.worker&.cut_off?
          rescue *REDIS_ERRORS => e
            Report.warn("dead processes were not pruned from the Busy page: #{e.message}")
          end
        end
      end
    end
  end
end
