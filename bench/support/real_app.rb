# frozen_string_literal: true

# A Rails app with Sentry, whose Active Jobs mostly query and sometimes compute.

require "csv"
require "rails"
require "sidekiq/rails"
require "sentry-sidekiq"
require_relative "../../examples/rails_app/config/application"

# Active Job logs each job, as it does in production.
Rails.application.config.logger = ActiveSupport::TaggedLogging.new(ActiveSupport::Logger.new($stdout))
Rails.application.config.log_level = :info
Rails.application.initialize!

Sentry.init do |sentry|
  sentry.dsn = "http://key@127.0.0.1/1"
  sentry.transport.transport_class = Sentry::DummyTransport
end

class MeasuredJob < ActiveJob::Base
  RUNS = Queue.new
  ORDER = JSON.generate(id: 7, lines: Array.new(20) { { sku: "sku-#{_1}", cents: 1999, quantity: 2 } })

  around_perform do |job, perform|
    began = realtime
    perform.call
    RUNS << [job.class.name, began, realtime]
  end
end

# Ten round trips to Redis, with a little Ruby after each.
class SyncOrderJob < MeasuredJob
  def perform
    10.times do
      order = JSON.parse(Sidekiq.redis { |redis| redis.call("ECHO", ORDER) })
      order["lines"].map(&:with_indifferent_access).sum { |line| line[:cents] * line[:quantity] }
    end
  end
end

class ExportJob < MeasuredJob
  def perform
    CSV.generate { |csv| 30_000.times { |row| csv << [row, "Customer #{row}", "a, b", row * 1.19] } }
  end
end

# Reports the runs in batches of the given sizes.
Thread.new { ENV.fetch("BATCHES").split.each { |size| note("runs", Array.new(Integer(size)) { MeasuredJob::RUNS.pop }) } }
