# frozen_string_literal: true

require_relative "../core/part"
require_relative "delivery"

module Sidekiq
  module Oxide
    module Outbox
      # Puts off a job's ack until Redis and its replicas have certain rows that the job has committed. After an outage
      # or a failover, the ack would be there before the rows, and would finish the batch that they add to.
      class DelayedAck < Core::Part
        RETRY_AFTER = 0.25

        def initialize(execution)
          super
          @parcels = []
        end

        def note(parcel) = @parcels << parcel

        # If the job has gone on for long, the sweep has had its chance, and Redis may have forgotten the rows.
        def before_conclusion = @parcels.slice!(0..).reject(&:stale?).all? { write(_1) }

        private

        def write(parcel)
          Delivery.new(parcel.pool, is_late: true).secure(parcel.rows)
        rescue *Delivery::REDIS_AWAY => e
          return if @execution.past_deadline || !(e.is_a?(Replicas::Unconfirmed) || ReliablePush::Outage.shown_by?(e))

          sleep RETRY_AFTER
          retry
        end
      end
      private_constant :DelayedAck
    end
  end
end
