# frozen_string_literal: true

require_relative "staged_fill"

module Sidekiq
  module Oxide
    class Batch
      # What a transaction inside a `jobs` block adds to the batch, which the block's own fill keeps open meanwhile.
      class InnerFill < StagedFill
        def initialize(root, transaction, around)
          super(root, transaction)
          @around = around
        end

        def key = self

        def delays_ack? = false

        def requests = @requests ||= super

        # The block must not let the batch finish while these jobs are only in the outbox.
        def note_sent(twins)
          Sidekiq::Client.via(pool) { Replicas.write { requests.each { twins.update(StagedFill.send_request(_1)) } } }
        rescue *Outbox::Delivery::REDIS_AWAY => e
          @around.has_gap = true
          Core::Report.warn("committed jobs of batch #{@request[:root]} wait in the outbox: #{e.message}")
        ensure
          super
        end

        private

        def refuse_finished(_bid) = nil
      end
      private_constant :InnerFill
    end
  end
end
