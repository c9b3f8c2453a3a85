# frozen_string_literal: true

require_relative "transactions"

module Sidekiq
  module Oxide
    module Outbox
      # A savepoint that the app has made in SQL, or with `create_savepoint`. Rails keeps no account of those, and the
      # rows are inserted only at the commit, so the statements are watched to learn which pushes were rolled back.
      # @api private
      class Savepoint
        STATEMENT = %r{\A(?>\s+|/\*.*?\*/|--[^\n]*)*+
                       (?<verb>SAVEPOINT|RELEASE|ROLLBACK(?:\s+WORK|\s+TRANSACTION)?\s+TO)\s+(?:SAVEPOINT\s+)?
                       (?<name>"[^"]+"|`[^`]+`|[\w$]+)}imx
        RAILS_OWN = /\Aactive_record_\d+\z/
        INNERMOST = :@oxide_savepoint

        class << self
          def watch = @watch ||= ::ActiveSupport::Notifications.subscribe("sql.active_record", self)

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

          # Active Support calls these two around each statement.
          def start(*) = nil

          def finish(_event, _id, payload)
            transaction = payload[:connection]&.current_transaction
            return unless transaction&.open? && !payload[:exception]

            found = STATEMENT.match(payload[:sql].to_s.b) or return
            name = found[:name].delete("\"`").downcase
            follow(transaction, found[:verb].upcase, name) unless RAILS_OWN.match?(name)
          end

          private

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
