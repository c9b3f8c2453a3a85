# frozen_string_literal: true

# The shop keeps its orders only where it is given a database.
if ENV["DATABASE_URL"]
  require "active_record"

  ActiveRecord::Base.establish_connection(ENV.fetch("DATABASE_URL"))
  Sidekiq::Oxide.configure { |oxide| oxide.outbox = true }

  # Its job is a row in the same transaction.
  class Order < ActiveRecord::Base
    after_create { ChargeJob.perform_async("order-#{id}") }
  end
end
