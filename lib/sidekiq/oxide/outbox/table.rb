# frozen_string_literal: true

require_relative "row"
require_relative "slices"

module Sidekiq
  module Oxide
    module Outbox
      # One database's table, and all the SQL. It takes no lock but those of single statements, and keeps nothing in
      # a session, so a pooler may give each statement another connection.
      class Table
        NAME = "sidekiq_oxide_outbox"
        # Of the rows that this version writes, and the highest that it reads.
        FORMAT = 1
        COLUMNS = Row.members.join(", ")
        # Rails keeps these databases for itself, and runs none of the app's code in their transactions.
        RAILS_DATABASES = %w[cable cache queue].freeze
        # MySQL before 8.0 takes 4 MB in a statement, and quoting can double a body.
        BYTES_PER_INSERT = 1_500_000
        # A page has the bodies up to this size, which bounds its memory.
        SMALL_BODY = 4096
        # Rails leaves statements of this name out of its log.
        UNLOGGED = "SCHEMA"

        @known = {}

        class << self
          # Rails adds the app's prefix and suffix to each table that it loads from schema.rb.
          def table_name = "#{::ActiveRecord::Base.table_name_prefix}#{NAME}#{::ActiveRecord::Base.table_name_suffix}"

          def create(connection)
            connection.create_table(table_name, id: false) do |table|
              order = postgresql?(connection) ? { collation: "C" } : {}
              table.string :id, limit: 40, null: false, primary_key: true, **order
              table.integer :format, null: false, default: FORMAT
              table.string :kind, limit: 20, null: false
              table.string :redis, limit: 255
              table.bigint :created_ms, null: false
              table.integer :bytes, null: false
              table.text :body, null: false, **(mysql?(connection) ? { size: :long } : {})
            end
          end

          # Replicas, and databases that the app does not migrate, have none.
          def wanted_in?(config) = config.database_tasks? && !RAILS_DATABASES.include?(config.name)

          # An older migration that pushes must get through, or the one that makes the table could never run.
          def takes_pushes?(connection)
            config = connection.pool.db_config
            return false unless wanted_in?(config)
            return true if @known.key?(config.configuration_hash)

            caller_locations.none? { _1.base_label == "exec_migration" } || !of(connection).nil?
          rescue ConfigurationError
            false
          end

          def of(connection, config = connection.pool.db_config)
            @known[config.configuration_hash] ||= new(connection, config)
          end

          def postgresql?(connection) = connection.adapter_name.match?(/postg/i)

          def mysql?(connection) = connection.adapter_name.match?(/mysql|trilogy/i)

          def sqlite?(connection) = connection.adapter_name.match?(/sqlite/i)
        end

        def initialize(connection, config)
          name = full_name(connection, config)
          columns = name && connection.table_exists?(name) ? connection.columns(name).map(&:name) : []
          refuse(config) if (Row.members.map(&:name) - columns).any?
          @name = connection.quote_table_name(name)
        end

        # The statement has the jobs' arguments, also those that the app keeps out of its log.
        def insert(connection, rows)
          Slices.of(rows, BYTES_PER_INSERT, &:bytes).each do |some|
            values = some.map { |row| "(#{row.to_a.map { connection.quote(_1) }.join(", ")})" }
            connection.execute("INSERT INTO #{@name} (#{COLUMNS}) VALUES #{values.join(", ")}", UNLOGGED)
          end
        end

        # The rows that follow this id. A large one has no body until `load_bodies`.
        def page(connection, after, size)
          columns = COLUMNS.sub("body", "CASE WHEN bytes <= #{SMALL_BODY} THEN body END")
          sql = "SELECT #{columns} FROM #{@name} WHERE id > #{connection.quote(after)} ORDER BY id LIMIT #{size}"
          connection.select_rows(sql, UNLOGGED).map { Row.new(*_1) }
        end

        # The first rows between two ids, without their bodies.
        def between(connection, after, before, size)
          sql = "SELECT #{COLUMNS.sub("body", "NULL")} FROM #{@name} WHERE id > #{connection.quote(after)} " \
                "AND id < #{connection.quote(before)} ORDER BY id LIMIT #{size}"
          connection.select_rows(sql, UNLOGGED).map { Row.new(*_1) }
        end

        # Returns copies with their bodies, less the rows that have gone meanwhile.
        def load_bodies(connection, rows)
          large = rows.reject(&:body)
          return rows if large.empty?

          bodies = connection.select_rows("SELECT id, body FROM #{@name} #{where(connection, large)}", UNLOGGED).to_h
          rows.map { |row| row.body ? row : row.dup.tap { _1.body = bodies[row.id] } }.select(&:body)
        end

        # At MySQL's default level, the delete of a row that has gone locks the gap into which the app inserts.
        def delete(connection, rows)
          delete = proc { connection.execute("DELETE FROM #{@name} #{where(connection, rows)}", "Outbox Destroy") }
          return delete.call unless Table.mysql?(connection) && !connection.transaction_open?

          connection.transaction(isolation: :read_committed, &delete)
        end

        # How many rows there are, and the oldest's `created_ms`.
        def census(connection)
          connection.select_rows("SELECT COUNT(*), MIN(created_ms) FROM #{@name}", UNLOGGED).first
        end

        private

        def where(connection, rows) = "WHERE id IN (#{rows.map { connection.quote(_1.id) }.join(", ")})"

        # An app that switches schemas by tenant has a copy of the table in each, where no worker would look.
        def full_name(connection, config)
          name = Table.table_name
          return "#{config.database}.#{name}" if Table.mysql?(connection) && config.database
          return name unless Table.postgresql?(connection)

          sql = "SELECT schemaname FROM pg_tables WHERE tablename = #{connection.quote(name)}"
          schemas = connection.select_values(sql, UNLOGGED)
          path = config.configuration_hash[:schema_search_path].to_s.delete('" ').split(",")
          schema = ([*path, "public"] & schemas).first || schemas.min
          "#{connection.quote_column_name(schema)}.#{name}" if schema
        end

        def refuse(config)
          option = " --database #{config.name}" unless config.name == "primary"
          raise ConfigurationError, "sidekiq-oxide: outbox is on, but the database #{config.name} has no table " \
                                    "#{Table.table_name} of format #{FORMAT}. " \
                                    "Run `rails g sidekiq_oxide:outbox#{option}`, and migrate"
        end
      end
      private_constant :Table
    end
  end
end
