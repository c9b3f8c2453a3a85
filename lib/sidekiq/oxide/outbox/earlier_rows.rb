# frozen_string_literal: true

require_relative "../limits/rules"
require_relative "delivery"

module Sidekiq
  module Oxide
    module Outbox
      # An ordered or a debounced job must not overtake one that was committed before it, and that a crash, an outage or
      # a slow thread has kept in the table. So whoever commits such a job sends the earlier rows first.
      module EarlierRows
        # More than this would hold the caller up. The sweep then sends them all, in their order.
        MOST_ROWS = 2000
        MOST_BYTES = 1 << 20
        # A row's id has the time of its INSERT, by its host's clock, and it may commit this much later.
        COMMIT_WITHIN_MS = 10_000

        # By table and Redis, the time before which no row is left. Under an old snapshot, a search from the table's
        # start would pass over every row that has been deleted since.
        @sent_until = {}

        class << self
          def matter_to?(jobs)
            jobs.any? { _1["debounce"] } || jobs.map { Core::Payload.class_of(_1) }.uniq.any? { ordered?(_1) }
          end

          # Whether the parcel may follow.
          def send_before(parcel, connection)
            first = parcel.rows.first
            place = [parcel.table, first.redis]
            rows = unsent(parcel, connection, @sent_until.fetch(place, 0)) or return false

            Delivery.new(parcel.pool, is_late: true).write(parcel.table.load_bodies(connection, rows))
            @sent_until[place] = first.created_ms - COMMIT_WITHIN_MS
            true
          end

          private

          # Nil if there are too many.
          def unsent(parcel, connection, since_ms)
            first = parcel.rows.first
            rows = parcel.table.between(connection, Row.id_at(since_ms), first.id, MOST_ROWS)
            return if rows.size == MOST_ROWS

            rows = parcel.pool.with { |redis| Delivery.unsent(rows.select { _1.redis == first.redis }, redis) }
            rows if rows.sum(&:bytes) <= MOST_BYTES
          end

          # The transaction has committed, so a class that does not load must not raise here.
          def ordered?(name)
            Limits::Rules.of(Core::JobOptions.class_named(name)).ordered
          rescue StandardError, ScriptError
            false
          end
        end
      end
      private_constant :EarlierRows
    end
  end
end
