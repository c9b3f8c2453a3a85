# frozen_string_literal: true

# A Rails app on the database that DATABASE_URL names. With SOLID_QUEUE set, that takes its Active Jobs.

%w[rails active_record/railtie active_job/railtie].each { require _1 }
require "solid_queue" if ENV["SOLID_QUEUE"]
require_relative "app"

class OutboxShop < Rails::Application
  config.load_defaults Rails::VERSION::STRING.to_f
  config.root = ENV.fetch("SANDBOX")
  config.eager_load = false
  config.secret_key_base = "bench"
  config.logger = Logger.new($stdout, level: :warn)
  config.log_level = :warn
  config.active_job.queue_adapter = ENV["SOLID_QUEUE"] ? :solid_queue : :sidekiq
end

OutboxShop.initialize!

class Order < ActiveRecord::Base; end

# Notes when this process has run as many as COUNT says.
module RunCount
  RUN = Queue.new

  def perform(*) = (note("all run") if (RUN << true).size >= Integer(ENV.fetch("COUNT")))
end

class CountedJob < ActiveJob::Base
  include RunCount
end

class Counted < Noop
  include RunCount
end

def migrate
  Order.with_connection do |connection|
    connection.create_table(:orders)
    Sidekiq::Oxide::Outbox.create_table(connection) if defined?(Sidekiq::Oxide)
  end
  ActiveRecord::Migration.verbose = false
  load SolidQueue::Engine.root.join("lib/generators/solid_queue/install/templates/db/queue_schema.rb") if ENV["SOLID_QUEUE"]
end

# Leaves this many rows, each as one transaction of a process that died would have.
def leave_rows(count)
  Order.transaction do
    Order.lease_connection.current_transaction.define_singleton_method(:commit_records) { nil }
    Noop.set(queue: "unserved", jid: "j" * 24).perform_async(1)
  end
  Order.lease_connection.execute(<<~SQL)
    INSERT INTO sidekiq_oxide_outbox (id, format, kind, redis, created_ms, bytes, body)
    SELECT lpad(to_hex(n), 40, '0'), format, kind, redis, created_ms - 60000, bytes, replace(body, repeat('j', 24), lpad(to_hex(n), 24, '0'))
    FROM sidekiq_oxide_outbox, generate_series(2, #{count}) n
  SQL
end
