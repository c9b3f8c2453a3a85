# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Outbox
      # The app's open transactions.
      #
      # Rails takes one with `joinable: false` for none, since that is what it puts around a test. But apps also use
      # the option to give each nested block a savepoint. Theirs has a block, and a test's is begun without one.
      # @api private
      module Transactions
        # For Active Record's TransactionManager.
        module Marking
          def within_new_transaction(joinable: true, **)
            return super if joinable

            super do |*arguments|
              current_transaction.instance_variable_set(:@oxide_has_block, true)
              yield(*arguments)
            end
          end
        end

        class << self
          def watch = Core::Patches.apply(::ActiveRecord::ConnectionAdapters::TransactionManager, Marking)

          # The innermost of each connection that this thread has.
          def open
            return Core::PushScope::NONE unless Core::Transactions.possible?
            return Core::Transactions.open unless Core::Push::SINKS.current.redis?

            open = []
            ::ActiveRecord::Base.connection_handler.each_connection_pool do |pool|
              transaction = pool.active_connection?&.current_transaction
              open << transaction if transaction && apps?(transaction)
            end
            open
          end

          # The one whose commit makes this connection's writes last.
          def outermost(connection)
            stack = connection.transaction_manager.instance_variable_get(:@stack)
            stack.reverse_each.take_while { apps?(_1) }.last
          end

          private

          def apps?(transaction) = transaction.joinable? || transaction.instance_variable_defined?(:@oxide_has_block)
        end
      end
    end
  end
end
