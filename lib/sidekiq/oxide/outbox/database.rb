# frozen_string_literal: true

require "digest"
require "socket"

require_relative "table"

module Sidekiq
  module Oxide
    module Outbox
      # One of the app's databases, with a connection outside its pool, since jobs may keep all of those for long.
      # @api private
      class Database
        # Rails 7.2 keeps the GVL while it waits for SQLite's lock, which one of this process's jobs may have.
        SQLITE_WAIT_MS = 100
        THIS_HOST = %r{\A(|localhost|127\..*|::1|/.*)\z}

        class << self
          # Those that are configured, whose models may not be loaded yet, and those that the app has connected to.
          def all
            base = ::ActiveRecord::Base
            pools = base.connection_handler.connection_pool_list(::ActiveRecord.writing_role)
            configured = base.configurations.configs_for(env_name: ::ActiveRecord::ConnectionHandling::DEFAULT_ENV.call)
            configs = (configured + pools.map(&:db_config)).select { Table.wanted_in?(_1) && _1.database != ":memory:" }
            configs.map { new(_1) }.uniq(&:key)
          end

          # At boot. A database that is down stops no boot, as it does not in Rails.
          def check_all
            unless defined?(::ActiveRecord.all_open_transactions)
              raise ConfigurationError, "sidekiq-oxide: outbox needs Active Record 7.2 or later"
            end

            all.each(&:check)
          end
        end

        def initialize(config)
          @config = config
        end

        def name = @config.name.to_s

        # The same in each process that reaches it in the same way. A file, a socket or localhost is another database
        # on each host, and some poolers choose the database by the user's name.
        def key
          @key ||= begin
            place = @config.configuration_hash.values_at(:host, :port, :socket, :database, :schema_search_path,
                                                         :username)
            place.push(Socket.gethostname) if THIS_HOST.match?(place.first.to_s)
            Digest::SHA256.hexdigest(place.join(" "))[0, 16]
          end
        end

        def connection
          @connection ||= begin
            settings = @config.configuration_hash
            settings = settings.merge(timeout: SQLITE_WAIT_MS) if @config.adapter.start_with?("sqlite")
            @config.adapter_class.new(settings)
          end
        end

        def table = Table.of(connection, @config)

        def check
          table
        rescue ::ActiveRecord::ActiveRecordError => e
          Core::Report.warn("the outbox of the database #{name} cannot be checked: #{e.message}")
        ensure
          disconnect
        end

        def disconnect
          @connection&.disconnect!
          @connection = nil
        end
      end
    end
  end
end
