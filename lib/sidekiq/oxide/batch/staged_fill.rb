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
            request = JSON.parse(rows.first.body, symbolize_names: true)
            loop do
              has_more, twins = RedisFill::SCRIPT.call(**request, life: Outbox::Delivery::LONG_LIFE)
              delivery.twins.update(twins.to_h)
              break if has_more.zero?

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

        def absorb(earlier) = @parts.unshift(*earlier.parts)

        def delays_ack? = @request[:reopens]

        # Made only now, so that they have what the app has said of the batch since its block.
        def requests
          *earlier, last = @parts.map { @request.merge(arguments_of(_1)) }
          [*earlier, last.merge(starts: true, seals: true)]
        end

        def note_sent(twins) = @parts.each { _1.note_written(twins) }

        protected

        attr_reader :parts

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
