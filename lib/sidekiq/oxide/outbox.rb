# frozen_string_literal: true

require_relative "outbox/table"
require_relative "outbox/transactions"

module Sidekiq
  module Oxide
    # With the setting `outbox`, a push inside an Active Record transaction is a row in that transaction.
    #
    # The row goes to Redis as soon as the transaction has committed. Workers send what a process has left behind.
    module Outbox
      Configuration.define(:outbox, false, "true, false or sharded") do |value|
        boolean(value).nil? ? choice(%i[sharded], value) : boolean(value)
      end

      class << self
        # The setting as it was last put into effect.
        # @api private
        attr_accessor :setting

        # Makes the table. The migration that `rails g sidekiq_oxide:outbox` writes calls this.
        #
        # @param connection [ActiveRecord::ConnectionAdapters::AbstractAdapter]
        # @return [void]
        def create_table(connection) = Table.create(connection)

        # The transactions that this thread has open on databases with an outbox.
        # @api private
        def transactions
          return Core::PushScope::NONE unless setting

          Transactions.open.select { Table.takes_pushes?(_1.connection) }.uniq
        end

        # The one that a push made here belongs to, or nil.
        # @api private
        def transaction
          open = transactions
          return open.first if open.size <= 1

          names = open.map { _1.connection.pool.db_config.name }.join(" and ")
          raise Error, "The outbox cannot tell which transaction this push commits with, as #{names} both have one " \
                       "open. Push where only one has"
        end
      end
    end
  end
end
