# frozen_string_literal: true

RSpec.describe "Pausing" do
  it "stops every worker on that queue alone, returns the buffers in order, and resumes" do
    start_worker("-c", 1, "-q", "default", "-q", "other", metrics_port: port, sample_interval: 0.2, setup: <<~RUBY)
      class Pausing < Quick; def perform = note("paused", [Sidekiq::Oxide.pause(:default), Sidekiq::Oxide.pause("default"), Sidekiq::Oxide.paused]); end
    RUBY
    push_raw(*(1..1000).map { payload("Quick", _1) }, payload("Pausing"), *(1001..10_000).map { payload("Quick", _1) })
    expect(await_events("paused").first["id"]).to eq [true, false, ["default"]]
    eventually { metrics['oxide_queue_paused{queue="default"}'] == 1 && jobs_in_working_sets.zero? }
    push("Quick", "other", queue: "other")
    eventually { ids.last == "other" }
    expect(queued_ids).not_to be_empty
    expect(ids[..-2] + queued_ids).to eq (1..10_000).to_a

    expect(script("[Sidekiq::Oxide.resume('default'), Sidekiq::Oxide.paused]")).to eq [true, []]
    await_events("done", 10_001)
  end

  it "holds from boot" do
    redis.call("SADD", "paused", "default")
    push("Quick", "paused")
    push("Quick", "other", queue: "other")
    start_worker("-q", "default", "-q", "other")
    await_events("done")
    expect([ids, queued_ids]).to eq [["other"], ["paused"]]
  end

  it "needs no Redis under Sidekiq::Testing" do
    expect(script(<<~RUBY, env: { "REDIS_URL" => "redis://127.0.0.1:#{port}" })).to eq [true, false, ["mail"], true, []]
      require "sidekiq/testing"
      oxide = Sidekiq::Oxide
      [oxide.pause(:mail), oxide.pause(:mail), oxide.paused, oxide.resume(:mail), oxide.paused]
    RUBY
  end

  it "refuses what is not a queue's name" do
    expect(script("[nil, '', %w[a b]].map { Sidekiq::Oxide.pause(_1) rescue $!.class }")).to all(eq("ArgumentError"))
  end
end
