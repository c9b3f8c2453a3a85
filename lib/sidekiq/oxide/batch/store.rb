# frozen_string_literal: true

require_relative "memory_store"
require_relative "redis_store"

module Sidekiq
  module Oxide
    class Batch
      # Where batches are kept. Both stores answer the same calls.
      module Store
        BID = /\A[\w-]{1,64}\z/
        STORES = Core::Backend.new(live: RedisStore, test: MemoryStore)

        class << self
          def current = STORES.current

          # The batch's fields as text, and its counts.
          def read(bid)
            fields = current.read(bid.to_s) if bid.to_s.b.match?(BID)
            fields && !fields["deleted"] ? fields : raise(Batch::NoSuchBatch.of(bid))
          end

          def valid?(bid, jid)
            !current.invalid?(bid, jid) && lineage(bid).all? { _1 && !_1["invalidated"] && !_1["cancelled_at"] }
          end

          # The fields of a batch and then of each ancestor. The last is nil if one of them is gone.
          def lineage(bid)
            Enumerator.new do |all|
              next_bid = bid
              next_bid = current.read(next_bid).tap { all << _1 }&.[]("parent") while next_bid
            end
          end
        end
      end
    end
  end
end
