# frozen_string_literal: true

# Runs workers and clients with spec/fixtures/outbox.rb, on SQLite unless an example has a `database` of its own.
module Outboxing
  def database = @database ||= create_database(:sqlite)

  def app = fixture("outbox")

  def env = { "DATABASE_URL" => database, "SIDEKIQ_OXIDE_OUTBOX" => "true" }

  def client(code, setup: "", **variables) = script(code, setup: app + setup, env: env.merge(variables))

  def crashed(code, setup: "")
    process = start_script(code, setup: app + setup, env:)
    expect(process.wait(60).termsig).to eq(9), process.log
  end

  def worker(*, setup: "", **settings) = start_worker(*, setup: app + setup, env:, **settings)

  def rows_left = client("outbox_rows")

  def await_empty_outbox = client("await_empty_outbox")
end
