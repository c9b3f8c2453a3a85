# frozen_string_literal: true

require_relative "../outbox"
require_relative "../outbox/commit"
require_relative "redis_fill"

module Sidekiq
  module Oxide
    class Batch
      # A fill inside a database transaction. Each part becomes a row of the outbox, which has the request that a
      # RedisFill would make. Redis stages them, the last starts the batch, and the fill's own key tells of repeats.
      class StagedFill < RedisFill
        KIND = "fill"

        class << self
          def bodies(fills) = fills.flat_map(&:requests).map { JSON.generate(_1, ascii_only: true) }

          def rows_per_script = 1

          def deliver(rows, delivery)
            delivery.twins.update(send_request(JSON.parse(rows.first.body, symbolize_names: true)))
          end

          # Returns the twins of the jobs that were dropped.
          def send_request(request)
            all_twins = {}
            loop do
              has_more, twins = RedisFill::SCRIPT.call(**request, life: Outbox::Delivery::LONG_LIFE)
              all_twins.update(twins.to_h)
              return all_twins if has_more.zero?

              request = request.except(:openings, :members, :writes)
            end
          end

          def sent_key(row)
            request = JSON.parse(row.body)
            "#{Native::Keys::FILL_PREFIX}#{request["id"]}" if request["seals"]
          end
        end

        Outbox::Delivery.kinds[KIND] = self

        attr_reader :pool

        def initialize(root, transaction)
          super(root)
          # No worker may give it up for its silence, since the rest is sure to come.
          @request[:lease] = Outbox::Delivery::LONG_LIFE * 1000
          @seals = true
          @transaction = transaction
          @parts = []
          @size = 0
          refuse_finished(root.bid) if root.stored?
        end

        # Nothing may start before the commit.
        def stream(parts)
          @size += parts.sum(&:size)
          raise Error, "A transaction takes at most #{BufferedParts::MOST_JOBS} jobs of batch #{key}" if too_large?

          @parts.concat(parts)
        end

        def finish(parts)
          refuse_gap
          stream(parts)
          Outbox::Commit.stage(@transaction, self)
        end

        def abandon = nil

        # The blocks of one batch are one fill, or the first one's jobs could finish it before the second arrives.
        def key = @request[:root]

        # Each block keeps its place among the transaction's pushes.
        def follow(earlier) = (@request[:id], @parts_sent = earlier.leave_open)

        def pushed = @parts.flat_map { _1.jobs.values.flatten(1) }

        def delays_ack? = @request[:reopens]

        # Made only now, so that they have what the app has said of the batch since its block.
        def requests
          *earlier, last = @parts.map { @request.merge(arguments_of(_1)) }
          [*earlier, last.merge(starts: true, seals: @seals)]
        end

        def note_sent(twins) = @parts.each { _1.note_written(twins) }

        protected

        # Returns the fill's id, and how many parts it has up to here.
        def leave_open
          @seals = false
          [@request[:id], @parts_sent + @parts.size]
        end

        private

        def too_large? = @size > BufferedParts::MOST_JOBS

        # Once the transaction has committed, it is too late to refuse the jobs.
        def refuse_finished(bid)
          fields = Store.read(bid)
          is_closed = (fields["finish_at"] || fields["cancelled_at"]) && !@request[:caller]
          raise Batch::Immutable.of(bid) if fields["success_at"] || is_closed
        end
      end
      private_constant :StagedFill
    end
  end
end
