# frozen_string_literal: true

require_relative "../outbox"

module Sidekiq
  module Oxide
    class Batch
      # With the outbox, what is pushed in a transaction that was opened inside a `jobs` block joins the block only if
      # that transaction commits.
      class InnerTransactions
        def initialize(block)
          @block = block
          @thread = Thread.current
          @outer = Outbox.transaction
          @in_savepoints = []
        end

        # Whether the addition must wait.
        def put_off?(addition)
          transaction = Outbox.transaction if addition.thread.equal?(Thread.current)
          return false if transaction.nil? || transaction.equal?(@outer)

          kept = addition.kept
          # Rails tells nobody of a savepoint's release.
          if @outer && @thread.equal?(Thread.current)
            @in_savepoints << [transaction.state, kept]
          else
            transaction.after_commit { @block.accept(kept) }
          end
          true
        end

        # Has these join the block, after what was put off. It is called outside those savepoints, so each has ended.
        def join(additions)
          @in_savepoints.slice!(0..).each { |state, earlier| state.rolledback? ? earlier.drop : earlier.join(@block) }
          additions.each { _1.join(@block) }
        end
      end
      private_constant :InnerTransactions
    end
  end
end
