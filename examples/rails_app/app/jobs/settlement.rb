# frozen_string_literal: true

# Charges some orders as one batch, and closes the books once all have succeeded.
class Settlement
  def self.start(orders, seconds)
    batch = Sidekiq::Oxide::Batch.new
    batch.description = "Orders #{orders.join(", ")}"
    batch.on(:success, self)
    batch.jobs { orders.each { |order| ChargeJob.perform_async(order, seconds) } }
  end

  def on_success(status, _options)
    Sidekiq.logger.info("Books closed: #{status.description} are charged, and #{status.pending} are pending")
  end
end
