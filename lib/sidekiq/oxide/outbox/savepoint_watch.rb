# frozen_string_literal: true

require_relative "savepoint"
require_relative "table"

module Sidekiq
  module Oxide
    module Outbox
      # Finds the statements about savepoints in the SQL that the app sends, through Rails or on `raw_connection`.
      #
      # To ask the database what was rolled back would take a statement at each push, and that would break off a
      # result that the app is streaming on the same connection.
      # @api private
      module SavepointWatch
        STATEMENT = %r{\A(?>\s+|/\*.*?\*/|--[^\n]*)*+
                       (?<verb>SAVEPOINT|RELEASE|ROLLBACK(?:\s+WORK|\s+TRANSACTION)?\s+TO)\s+(?:SAVEPOINT\s+)?
                       (?<name>"[^"]+"|`[^`]+`|[\w$]+)}imx
        RAILS_OWN = /\Aactive_record_\d+\z/
        ANY_VERB = /savepoint|release|rollback/i
        # PostgreSQL's strings, quoted names and comments, in which a semicolon ends no statement.
        QUOTED = %r{(?<![\w$])e'(?:[^'\\]++|\\.|'')*+'|'[^']*+'|"[^"]*+"|
                    (?<![\w$])(?<tag>\$\w*\$).*?\k<tag>|--[^\n]*|/\*.*?\*/}imx
        # By which pg, mysql2, trilogy and sqlite3 run SQL.
        DRIVER_METHODS = %i[exec exec_params async_exec async_exec_params async_query sync_exec query execute
                            execute_batch].freeze
        # Rails calls some of those too, and a statement must count once.
        SEEN_BY_DRIVER = :@oxide_seen_by_driver

        # For Active Record's adapters.
        module Adapter
          def raw_connection = super.tap { SavepointWatch.watch_driver(_1, self) }
        end

        class << self
          def watch
            Core::Patches.apply(::ActiveRecord::ConnectionAdapters::AbstractAdapter, Adapter)
            @watch ||= ::ActiveSupport::Notifications.subscribe("sql.active_record", self)
          end

          def watch_driver(driver, connection)
            return if driver.frozen? || driver.instance_variable_defined?(:@oxide_watched)

            driver.instance_variable_set(:@oxide_watched, true)
            names = DRIVER_METHODS.select { driver.respond_to?(_1) }
            driver.extend(Module.new do
              names.each do |name|
                define_method(name) do |*arguments, &block|
                  super(*arguments, &block).tap { SavepointWatch.note_raw(connection, arguments.first) }
                end
                ruby2_keywords name
              end
            end)
          end

          def note_raw(connection, sql)
            note(connection, sql)
            connection.instance_variable_set(SEEN_BY_DRIVER, true)
          end

          # Active Support calls these two around each statement.
          def start(_event, _id, payload) = payload[:connection]&.instance_variable_set(SEEN_BY_DRIVER, false)

          def finish(_event, _id, payload)
            connection = payload[:connection]
            return if connection.nil? || payload[:exception] || connection.instance_variable_get(SEEN_BY_DRIVER)

            note(connection, payload[:sql])
          end

          private

          def note(connection, sql)
            transaction = connection.current_transaction
            return unless transaction.open?

            statements(connection, sql.to_s.b).each do |statement|
              found = STATEMENT.match(statement) or next
              name = found[:name].delete("\"`").downcase
              Savepoint.follow(transaction, found[:verb].upcase, name) unless RAILS_OWN.match?(name)
            end
          end

          # Only PostgreSQL runs several statements of one string unless it is asked to.
          def statements(connection, sql)
            return [sql] unless sql.include?(";") && Table.postgresql?(connection) && ANY_VERB.match?(sql)

            sql.gsub(QUOTED) { _1.tr(";", " ") }.split(";")
          end
        end
      end
    end
  end
end
