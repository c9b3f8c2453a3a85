# frozen_string_literal: true

require_relative "transactions"

module Sidekiq
  module Oxide
    module Outbox
      # A savepoint that the app has made in SQL, or with `create_savepoint`. Rails keeps no account of those, and the
      # rows are inserted only at the commit, so this one tells which pushes were rolled back.
      # @api private
      class Savepoint
        INNERMOST = :@oxide_savepoint

        class << self
          # Nil if the transaction has none open.
          def innermost(transaction)
            savepoint = transaction.connection.instance_variable_get(INNERMOST)
            savepoint = savepoint.parent while savepoint&.ended?
            savepoint
          end

          # Yields the outermost transaction just before its COMMIT, unless this point has been rolled back. Rails marks
          # a savepoint of its own as rolled back also when one around it is.
          def before_commit(transaction)
            savepoint = innermost(transaction)
            outermost = Transactions.outermost(transaction.connection)
            outermost.before_commit { yield outermost unless transaction.state.rolledback? || savepoint&.undone? }
          end

          # Takes a statement that has succeeded. The verb is its words before the name.
          def follow(transaction, verb, name)
            parent = innermost(transaction)
            unless verb == "SAVEPOINT"
              named = parent&.lineage&.find { _1.name == name } or return
              named.undo unless verb == "RELEASE"
              parent = named.parent
            end
            # One that is rolled back to stays open.
            innermost = verb == "RELEASE" ? parent : new(name, parent, transaction.state)
            transaction.connection.instance_variable_set(INNERMOST, innermost)
          end
        end

        attr_reader :name, :parent

        def initialize(name, parent, transaction_state)
          @name = name
          @parent = parent
          @transaction_state = transaction_state
        end

        def ended? = !@transaction_state.finalized?.nil?

        def undo = @is_undone = true

        def undone? = lineage.any?(&:undone_itself?)

        def undone_itself? = @is_undone == true

        def lineage = Enumerator.produce(self) { _1.parent or raise StopIteration }
      end
    end
  end
end
