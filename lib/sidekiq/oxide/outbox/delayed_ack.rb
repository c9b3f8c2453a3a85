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

        def before_conclusion = @parcels.slice!(0..).all? { write(_1) }

        private

        def write(parcel)
          Delivery.new(parcel.pool, is_late: true).secure(parcel.stale? ? undeleted(parcel) : parcel.rows)
        rescue ::ActiveRecord::ActiveRecordError => e
          Core::Report.warn("a batch may finish before the jobs that wait in the outbox (#{e.class})")
          true
        rescue *Delivery::REDIS_AWAY => e
          return if @execution.past_deadline || !(e.is_a?(Replicas::Unconfirmed) || ReliablePush::Outage.shown_by?(e))

          sleep RETRY_AFTER
          retry
        end

        # Redis soon forgets a row that has been deleted, and would then write its jobs again.
        def undeleted(parcel)
          ids = parcel.rows.map { Row.new(_1.id) }
          left = parcel.database.with_connection { parcel.table.load_bodies(_1, ids) }.to_set(&:id)
          parcel.rows.select { left.include?(_1.id) }
        end
      end
      private_constant :DelayedAck
    end
  end
end
