# frozen_string_literal: true

require_relative "jobs"

# An app's orders, each of which is committed together with its job.
module ChaosRun
  class Charging < Plain
    def perform(order) = Journal.record("charged", order)
  end

  class ChargingOnce < Charging
    sidekiq_options rerun: false
  end

  # Commits orders until it is told to stop. Each of its children does so until it is killed.
  module Orders
    CRASH = "crash-at-commit"
    STOP = "stop-ordering"

    class << self
      def connect
        require "active_record"
        ActiveRecord::Base.establish_connection("sqlite3:#{file("orders.sqlite3")}?timeout=30000")
        Sidekiq::Oxide.configure { _1.outbox = true }
      end

      def migrate
        connection.create_table(:orders)
        Sidekiq::Oxide::Outbox.create_table(connection)
        ActiveRecord::Base.connection_pool.disconnect!
      end

      def run
        until File.exist?(file(STOP))
          status = Process.wait2(fork { order_until_stopped }).last
          raise "The process that commits has ended with #{status}" unless status.success? || status.termsig == Signal.list["KILL"]
        end
        sleep 0.05 until connection.select_value("SELECT COUNT(*) FROM sidekiq_oxide_outbox").zero?
        connection.select_values("SELECT id FROM orders").each { Journal.record("committed", "order-#{_1}") }
        nil
      end

      private

      def file(name) = File.join(ENV.fetch("SANDBOX"), name)

      def connection = ActiveRecord::Base.lease_connection

      def order_until_stopped
        crash = file(CRASH)
        connection.define_singleton_method(:commit_db_transaction) do
          super().tap { File.delete(crash) && Process.kill("KILL", Process.pid) && sleep if File.exist?(crash) }
        end
        order(rolls_back: rand < 0.1).then { sleep 0.05 } until File.exist?(file(STOP))
      end

      def order(rolls_back:)
        ActiveRecord::Base.transaction do
          # `insert` would read the schema first, and SQLite does not wait for a reader that then writes.
          connection.execute("INSERT INTO orders DEFAULT VALUES")
          id = connection.select_value("SELECT last_insert_rowid()")
          (id.even? ? ChargingOnce : Charging).perform_async("order-#{rolls_back ? "undone" : id}")
          raise ActiveRecord::Rollback if rolls_back
        end
      end
    end
  end
end
