# frozen_string_literal: true

RSpec.describe "Another Sidekiq" do
  let(:every_shortcut) { %w[Processor WorkState Counter Settings JobLogger ExecutionTracker ServerChain] }

  def worker_on(change, **) = start_worker(setup: "#{fixture("stand_ins/other_sidekiq")}#{change}", **)

  def shortcuts
    push("NotingShortcuts")
    await_events("shortcuts").first["id"]
  end

  def expect_a_retry_and_a_burial
    jid = push("Failing", retry: 1)
    eventually { entries("retry").any? }
    make_due("retry")
    expect(await_events("death").map { _1["id"] }).to eq [jid]
    expect([ids("start").size, entries("retry"), entries("dead")]).to match [2, [], [include("jid" => jid)]]
  end

  it "that lacks track_time boots, and loses only that shortcut" do
    worker = worker_on("OtherSidekiq.without_track_time")
    expect(shortcuts).to match_array every_shortcut - %w[ExecutionTracker]
    expect(worker.log).not_to include "WARN"
  end

  context "of an unknown version" do
    let(:newer) { "OtherSidekiq.version('8.99.0'); config.client_middleware.add(Class.new { def call(*) = yield })" }

    it "takes no shortcut, says so, and still retries, buries and moves due jobs" do
      worker = worker_on(newer)
      expect(shortcuts).to be_empty
      expect(worker.log.lines.grep(/WARN/)).to match [/Sidekiq 8.99.0 is not a version that this gem knows, so it takes the safe path/]
      expect_a_retry_and_a_burial
      redis.call("ZADD", "schedule", 1, payload("Quick", "due"))
      eventually { ids == %w[due] && jobs_in_working_sets.zero? }
    end

    it "still recovers a killed worker's job" do
      push("Gated", 1)
      worker_on(newer, lease: 1).tap { await_events("start") }.kill
      open_gate
      worker_on(newer, lease: 1)
      expect(await_events("done").size).to eq 1
    end
  end

  it "that lacks an essential method runs as stock, and says so" do
    worker = worker_on("OtherSidekiq.without_managers; config[:poll_interval_average] = 0.1")
    expect(shortcuts).to be_empty
    expect(worker.log.lines.grep(/oxide/)).to match [/WARN.*has no Sidekiq::Launcher#managers, so this worker runs as stock/]
    expect_a_retry_and_a_burial
    expect([worker.stop, own_keys]).to match [be_success, []]
  end

  { "Sidekiq::JobLogger, :call" => "JobLogger", "Sidekiq::Metrics::ExecutionTracker, :track" => "ExecutionTracker",
    "Sidekiq::Processor::SharedWorkState, :set" => "WorkState", "Sidekiq::Processor, :tid" => "Processor",
    "Sidekiq::Processor::Counter, :incr" => "Counter", "Sidekiq::Config, :[]" => "Settings",
    "Sidekiq::Middleware::Chain, :retrieve" => "ServerChain" }.each do |method, shortcut|
    it "with a plugin's patch of #{method.sub(", :", "#")} runs the patch, and turns that shortcut alone off" do
      worker_on("OtherSidekiq.patch(#{method})")
      expect(shortcuts).to match_array every_shortcut - [shortcut]
      expect(events("patch")).not_to be_empty
    end
  end
end
