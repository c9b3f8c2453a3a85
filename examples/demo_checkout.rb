# frozen_string_literal: true

# A web request that is killed at the worst moment: its order has committed, and Redis has not heard of it.

require_relative "rails_app/config/environment"

Order.lease_connection.singleton_class.prepend(Module.new do
  def commit_db_transaction
    super
    Process.kill("KILL", Process.pid)
    sleep
  end
end)
Order.create!(id: 1234)
