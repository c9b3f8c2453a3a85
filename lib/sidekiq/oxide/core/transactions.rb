# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      # The database transactions that can put a push off until their commit.
      module Transactions
        class << self
          def possible? = !defined?(::ActiveRecord::Base).nil? && !::ActiveRecord.autoload?(:Base)

          def open
            return [] unless possible?
            return ::ActiveRecord.all_open_transactions if defined?(::ActiveRecord.all_open_transactions)

            is_open = defined?(AfterCommitEverywhere) && AfterCommitEverywhere.in_transaction?
            is_open ? [::ActiveRecord::Base.connection.current_transaction] : []
          end

          # Makes them like the one that Rails puts around a test: nothing joins it, and nothing waits for its commit.
          # Rails' own way to that is a savepoint, which would undo the block's writes if it raised.
          def ignoring(transactions)
            transactions.each { _1.instance_variable_set(:@joinable, false) }
            yield
          ensure
            transactions.each { _1.instance_variable_set(:@joinable, true) }
          end
        end
      end
    end
  end
end
