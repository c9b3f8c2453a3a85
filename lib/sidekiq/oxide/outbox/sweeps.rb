# frozen_string_literal: true

require_relative "../core/server_part"
require_relative "database"
require_relative "sweep"

module Sidekiq
  module Oxide
    module Outbox
      # A worker's sweeps. Each database has its own thread, so that one that is down holds up no other.
      class Sweeps < Core::ServerPart
        def initialize(server)
          super
          @sweeps = {}
          @lock = Mutex.new
        end

        def start = watch

        def summary = "outbox"

        # An app may connect to a shard only when it first needs it.
        def watch
          databases = Database.all
          @lock.synchronize { databases.each { @sweeps[_1.key] ||= Sweep.new(_1, @server) } unless @server.quiet? }
        end

        def quiet = @lock.synchronize { @sweeps.each_value(&:stop) }

        def join = @sweeps.each_value(&:join)
      end
      private_constant :Sweeps
    end
  end
end
