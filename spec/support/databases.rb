# frozen_string_literal: true

require "securerandom"

require_relative "database_server"

# Empty SQL databases for an example. A server takes seconds to start, so the examples of one run share it.
module Databases
  GEMS = { postgresql: "pg", pgbouncer: "pg", mysql: "mysql2" }.freeze

  def self.servers = @servers ||= {}

  def self.stop = servers.values.reverse_each(&:kill).tap { servers.clear }

  # The URL of a new database: `:sqlite`, `:postgresql`, `:mysql`, or `:pgbouncer` for PostgreSQL behind that.
  def create_database(kind)
    return "sqlite3:#{File.join(dir, "#{SecureRandom.hex(4)}.sqlite3")}?timeout=30000" if kind == :sqlite

    database_server(kind).create_database
  end

  def database_server(kind)
    skip "only the newest stack has the #{GEMS.fetch(kind)} gem" if RUBY_VERSION < "4.0"

    Databases.servers[kind] ||= case kind
                                when :postgresql then PostgresServer.new(program("postgres"), "-c", "fsync=off")
                                when :pgbouncer then PgBouncerServer.new(program("pgbouncer"), database_server(:postgresql))
                                when :mysql then MysqlServer.new(program("mysqld"))
                                end
  end
end

if defined?(RSpec.configure)
  RSpec.configure do |config|
    config.include Databases
    config.after(:suite) { Databases.stop }
  end
end
