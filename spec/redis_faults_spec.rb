# frozen_string_literal: true

RSpec.describe "Redis faults" do
  let(:redis) { start_redis("--appendonly", "yes", "--appendfsync", "always") }

  def expect_work_to_go_on
    push("Quick", "after")
    eventually { ids.include?("after") && jobs_in_working_sets.zero? }
  end

  it "reports a restart once, and its end once, and finishes every job once" do
    push_many("Gated", 1..20)
    worker = start_worker(lease: 4, metrics_port: port)
    await_events("start", 5)
    redis.kill
    open_gate
    worker.await("Redis is unavailable")
    expect(get("/readyz")).to have_attributes(code: "503", body: /cut off from Redis/)
    expect(get("/livez").code).to eq "200"
    eventually { metrics["oxide_redis_errors_total"] > 10 }
    redis.start

    worker.await("Redis is back")
    expect_work_to_go_on
    eventually { ids.size == 21 && get("/readyz").code == "200" }
    expect(ids).to match_array [*1..20, "after"]
    expect(worker.log.scan(/Redis is (?:unavailable|back)/)).to eq ["Redis is unavailable", "Redis is back"]
    expect(events("error").count { _1["id"] == "Sidekiq::Oxide::Error" }).to eq 1
  end

  it "waits out a slow load" do
    worker = start_worker(lease: 4)
    redis.call("CONFIG", "SET", "appendonly", "no")
    # While it loads, Redis answers its clients after every 2 MB.
    redis.call("MSET", *(1..1500).flat_map { ["filler#{_1}", Random.bytes(10_000)] })
    redis.call("SAVE")
    redis.kill
    redis.start("--appendonly", "no", "--key-load-delay", "2000")
    worker.await("Redis is back")
    expect(redis.info("errorstats")).to include("errorstat_LOADING")
    expect_work_to_go_on
  end

  it "resumes after READONLY, and then sends the acks that it had to keep" do
    push("Gated", 1)
    worker = start_worker
    await_events("start")
    redis.call("REPLICAOF", "127.0.0.1", Ports.take)
    open_gate
    worker.await(/Redis is unavailable.*read ?only/i)
    redis.call("REPLICAOF", "NO", "ONE")
    expect_work_to_go_on
    expect(ids).to eq [1, "after"]
  end

  { "a script flush" => %w[SCRIPT FLUSH], "killed connections" => %w[CLIENT KILL TYPE normal], "a flush" => %w[FLUSHALL] }.each do |fault, command|
    it "goes on after #{fault}, without an error" do
      start_worker
      push("Quick", 1)
      eventually { ids.any? && jobs_in_working_sets.zero? }
      redis.call(*command)
      expect_work_to_go_on
      eventually { redis.call("CLIENT", "LIST").match?(/flags=t /) }
      expect(events("error")).to be_empty
    end
  end

  it "counts no error when Redis closes idle connections" do
    redis.call("CONFIG", "SET", "timeout", 1)
    start_worker(metrics_port: port, sample_interval: 60)
    connections = -> { redis.info("stats")["total_connections_received"].to_i }
    at_boot = connections.call
    eventually { connections.call >= at_boot + 4 }
    expect_work_to_go_on
    expect(metrics["oxide_redis_errors_total"]).to eq 0
    expect(events("error")).to be_empty
  end

  context "when the link goes silent" do
    let(:proxy) { own(FaultProxy.new(redis.port)) }
    let!(:worker) { start_worker("-t", 1, setup: "config.redis = { timeout: 0.5 }", env: { "REDIS_URL" => proxy.url }, metrics_port: port) }

    it "notices, and resumes" do
      proxy.silent = true
      push("Quick", 1)
      eventually { get("/readyz").code == "503" }
      proxy.silent = false
      expect_work_to_go_on
      expect(ids).to contain_exactly(1, "after")
    end

    it "exits on TERM, and leaves its job for recovery" do
      push("Gated", 1)
      await_events("start")
      proxy.silent = true
      expect(worker.stop).to be_success
      expect(jobs_in_working_sets).to eq 1
      expect(worker.log).to include "until another process recovers them"
    end
  end
end
