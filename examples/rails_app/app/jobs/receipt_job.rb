# frozen_string_literal: true

# An Active Job.
class ReceiptJob < ActiveJob::Base
  queue_as :mail

  def perform(order, **)
    Sidekiq.redis { |redis| redis.sadd("shop:receipts", order) }
  end
end
