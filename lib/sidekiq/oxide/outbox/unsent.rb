# frozen_string_literal: true

require_relative "../outbox"
require_relative "database"
require_relative "jobs"

module Sidekiq
  module Oxide
    module Outbox
      # The jobs that are committed, and that Redis does not have yet.
      # @api private
      module Unsent
        PAGE = 200

        class << self
          # Yields a database's name and some of its jobs' payloads.
          def each_page
            return unless Outbox.setting && defined?(::ActiveRecord::Base)

            Database.all.each do |database|
              each_row(database) { |row| yield database.name, payloads(row) }
            ensure
              database.disconnect
            end
          end

          private

          def each_row(database, &)
            after = ""
            while (rows = page(database, after))&.any?
              after = rows.last.id
              known = rows.select { _1.kind == Jobs::KIND && _1.format <= Table::FORMAT }
              unsent(known).each { |row| database.table.load_bodies(database.connection, [row]).each(&) }
            end
          end

          # A damaged row stays in the table, where the sweep reports it.
          def payloads(row)
            JSON.parse(row.body).map { _1["writes"].last["value"] }
          rescue JSON::ParserError, TypeError, NoMethodError
            []
          end

          def unsent(rows) = Sidekiq.redis { Delivery.unsent(rows, _1) }

          # A database that is down must not hide the jobs in Redis.
          def page(database, after)
            database.table.page(database.connection, after, PAGE)
          rescue ::ActiveRecord::ActiveRecordError, ConfigurationError => e
            cause = e.message.delete_prefix("sidekiq-oxide: ")
            Core::Report.warn("the outbox of the database #{database.name} cannot be searched: #{cause}")
            nil
          end
        end
      end
    end
  end
end
