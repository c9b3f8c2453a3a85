# frozen_string_literal: true

require_relative "buffered_parts"
require_relative "inner_fill"

module Sidekiq
  module Oxide
    class Batch
      # Stands in for a `jobs` block while a transaction inside it commits. What joins it becomes that one's rows.
      class InnerCommit
        attr_reader :definition, :fill, :jids, :placed

        def initialize(block)
          @block = block
          @definition = block.definition
          @fill = block.fill
          @jids = block.jids
          @placed = []
          @buffered = BufferedParts.new(@definition, nil)
        end

        def bid = @definition.bid

        def note_queue(queue) = @block.note_queue(queue)

        def buffer(parts) = @buffered.add(parts)

        # The flush starts the block's earlier jobs ahead of these, and keeps the batch open until the block ends.
        def stage(transaction, additions)
          additions.each { _1.join(self) }
          @block.flush
          fill = InnerFill.new(@definition, transaction, @fill)
          @placed.each { _1.fill = fill }
          fill.finish(@buffered.take)
        end
      end
      private_constant :InnerCommit
    end
  end
end
