# frozen_string_literal: true

RSpec.describe "Poison pills" do
  # Starts one worker after another, as a supervisor would.
  def supervise(*, **)
    worker = nil
    eventually(90) do
      worker = launch(*, lease: 1, metrics_port: port, **) unless worker&.alive?
      yield
    end
    worker
  end

  it "buries the one job that kills its process, and none that shared its crashes" do
    setup = "class Slow < Quick; def perform(*) = (sleep 0.2; super); end"
    push_many("Slow", 1..4)
    jid = push("Killer", 0)
    push_many("Slow", 5..30)
    supervise("-c", 10, setup:, max_recoveries: 2) { ids.uniq.size == 30 && events("error").any? }

    expect(ids("start")).to eq [0, 0, 0]
    expect(entries("dead")).to match [include("jid" => jid, "class" => "Killer", "error_class" => "Sidekiq::Oxide::PoisonPill",
                                              "error_message" => /interrupted by the death of its process 3 times/)]
    expect([ids("death"), ids("error")]).to eq [[jid], ["Sidekiq::Oxide::PoisonPill"]]
    eventually { metrics["oxide_pills_total"] == 1 && jobs_in_working_sets.zero? }
  end

  it "honours dead: false" do
    jid = push("Killer", 0, dead: false)
    supervise(max_recoveries: 1) { events("error").any? }.stop
    expect([ids("start").size, ids("death"), ids("error").size]).to eq [2, [jid], 1]
    expect([entries("dead"), queued, own_keys.grep_v(/incidents|backlog|seat/)]).to all(be_empty)
  end

  it "gives no strike for a deploy" do
    push("Gated", 1)
    3.times do |round|
      worker = start_worker("-t", 1, max_recoveries: 1)
      await_events("start", round + 1)
      worker.stop
    end
    expect([queued_ids, own_keys]).to eq [[1], []]
  end

  it "goes on with other work while a long job keeps a last attempt from running alone" do
    push("Gated", "suspect", "second", queue: "first")
    start_worker("-q", "first", lease: 1).tap { await_events("start") }.kill
    push("Gated", "long")
    redis.call("SADD", "paused", "first")
    worker = start_worker("-q", "first", "-q", "default", lease: 1, max_recoveries: 1, metrics_port: port)
    worker.await("Recovered")
    await_leases(1, lease: 1)
    redis.call("SREM", "paused", "first")
    eventually { metrics["oxide_held_jobs"] == 1 }

    push("Quick", "other")
    await_events("done")
    expect(ids("start")).to eq %w[suspect long]
    %w[gate second].each { open_gate(_1) }
    await_events("done", 3)
    expect(entries("dead")).to be_empty
  end
end
