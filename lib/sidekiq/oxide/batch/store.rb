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
            return false if current.invalid?(bid, jid)

            while bid
              fields = current.read(bid)
              return false if fields.nil? || fields["invalidated"]

              bid = fields["parent"]
            end
            true
          end
        end
      end
    end
  end
end
