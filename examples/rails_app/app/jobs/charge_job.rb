# frozen_string_literal: true

# A plain Sidekiq job. Running it twice charges once, as every job here should allow.
class ChargeJob
  include Sidekiq::Job

  sidekiq_options queue: "payments"

  def perform(order, seconds = 0.01)
    Sidekiq.redis { |redis| redis.hset("shop:charging", order, Process.pid) }
    sleep seconds
    Sidekiq.redis { |redis| redis.hsetnx("shop:charged", order, Process.pid) }
    ReceiptJob.perform_later(order)
  end
end
