# frozen_string_literal: true

RSpec.describe "The patches" do
  def on_each_side(job, event, setup = "")
    [false, true].map do |oxide|
      worker = start_worker("-c", 1, oxide:, setup: fixture("alias_chains") + setup)
      push(job)
      eventually { events(event).find { _1["pid"] == worker.pid } }["id"].tap { worker.stop }
    end
  end

  it "let a later alias chain run, as on stock" do
    stock, ours = on_each_side("ChainingAliases", "chained")
    expect(ours).to eq(stock).and have_attributes(size: 8)
    expect([entries("retry").size, events("error").size, entries("dead")]).to eq [2, 2, []]
  end

  it "let a later alias chain run in other gems' classes, and around class methods" do
    setup = <<~RUBY
      %w[active_support/all active_job concurrent sidekiq/api].each { require _1 }
      ENV["SIDEKIQ_OXIDE_ENCRYPTION_KEYS"] = "1:#{"a" * 64}"
    RUBY
    stock, ours = on_each_side("ChainingOtherAliases", "chained", setup)
    expect(ours).to eq(stock).and have_attributes(size: 6)
  end

  it "leave what perform_inline returns in a worker, whatever the middleware returns" do
    expect(on_each_side("RunningInline", "inline", "config.server_middleware.add(ForgetfulMiddleware)")).to eq [true, true]
  end

  it "leave a retry that is due at no finite time" do
    [false, true].each.with_index(1) do |oxide, count|
      worker = start_worker(oxide:, setup: "Failing.sidekiq_retry_in { 10**400 }")
      push("Failing", 1)
      await_events("error", count)
      worker.stop
    end
    expect(redis.call("ZRANGE", "retry", 0, -1, "WITHSCORES").map(&:last)).to eq [Float::INFINITY] * 2
  end
end
