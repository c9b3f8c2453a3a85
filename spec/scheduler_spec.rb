# frozen_string_literal: true

RSpec.describe "The scheduler" do
  let(:middleware) { <<~RUBY }
    class Seeing
      def call(_, job, *)
        raise "refused" if job["args"] == ["refused"] && !gate_open?

        await_gate if job["args"] == ["slow"] && note("pushing")
        job["seen"] = true
        yield
      end
    end
    config.client_middleware { _1.add(Seeing) }
  RUBY
  let(:eager_stock_poller) do
    "config[:poll_interval_average] = 0.01; require 'sidekiq/scheduled'; Sidekiq::Scheduled::Poller.prepend(Module.new { def rand = 0 })"
  end

  def schedule(*entries, at: 0, set: "schedule") = entries.each_slice(1000) { |slice| redis.call("ZADD", set, *slice.flat_map { [at, _1] }) }

  it "starts no job early, and does not wait for Sidekiq's poll" do
    worker = start_worker(setup: "config[:poll_interval_average] = 3600")
    times = Array.new(10) { Time.now.to_f + 0.3 + (_1 * 0.07) }
    times.each { schedule(payload("Quick", _1), at: _1) }
    expect(await_events("done", 10)).to all(satisfy { _1["at"] >= _1["id"] })
    expect(worker.log).to include "scheduler in Rust"
  end

  it "queues what stock would have" do
    entries = ['{"class":"A","args":[1.0,1208925819614629174706176,{"enqueued_at":1}],"queue":"idle","jid":"1","created_at":1.5,"enqueued_at":2}',
               '{"class":"B","args":["\u00e9"],"queue":"idle"}', '{"class":"C","args":[],"queue":"idle","jid":"3","retry":4,"retry_for":9.5}']
    stock, ours = [false, true].map do |oxide|
      redis.call("FLUSHALL")
      schedule(*entries)
      worker = start_worker(oxide:, setup: eager_stock_poller)
      jobs = eventually { queued("idle").then { _1 if _1.size == 3 } }
      worker.kill
      expect(redis.call("SMEMBERS", "queues")).to eq ["idle"]
      jobs.sort_by { _1["class"] }.each do |job|
        expect(job["enqueued_at"]).to be_a(stamp.class).and be_within(stamp / 1e7).of(stamp)
        job.merge!(job.slice("enqueued_at", *(%w[jid created_at] if job["class"] != "A")).transform_values(&:class))
      end
    end
    expect(ours).to eq stock
  end

  it "buries what cannot be read, and moves the rest" do
    bad = ["not json", "null", '{"args":[]}', '{"class":"Quick","args":"x"}', '{"class":"Quick","args":[],"queue":""}']
    schedule(*bad)
    schedule('{"class":"Quick","args":["no queue"]}', at: 1)
    start_worker
    await_events("done")
    eventually { redis.call("ZCARD", "schedule").zero? }
    expect(entries("dead").map { _1["args"].first.unpack1("m0") }).to match_array bad
    expect(await_job_errors(5)).to eq ["Sidekiq::Oxide::BadPayload"] * 5
  end

  it "does not let due retries starve a scheduled job" do
    schedule(*(1..10_000).map { payload("Quick", _1, queue: "idle") }, set: "retry")
    schedule(payload("Quick", "scheduled", queue: "idle"))
    start_worker
    eventually { redis.call("LLEN", "queue:idle") == 10_001 }
    expect(queued_ids("idle").index("scheduled")).to be < 1000
  end

  { "in Rust" => false, "through Ruby" => true }.each do |way, through_ruby|
    it "loses and doubles nothing beside a stock poller, moving #{way}" do
      start_worker(oxide: false, setup: eager_stock_poller)
      2.times { start_worker(setup: through_ruby ? middleware : "") }
      schedule(*(1..3000).map { payload("Quick", _1, queue: "idle") }, at: Time.now.to_f + 0.3)
      eventually { redis.call("ZCARD", "schedule").zero? && queued_ids("idle").uniq.size == 3000 }
      expect(queued("idle").size).to eq 3000
    end
  end

  context "with client middleware" do
    it "pushes through it, and boot says so" do
      schedule(payload("Quick", queue: "idle"))
      expect(start_worker(setup: middleware).log).to include "scheduler through Ruby (for Seeing)"
      expect(eventually { queued("idle").first }).to include("seen" => true)
    end

    it "keeps a job that it refuses, and tries again" do
      schedule(payload("Quick", "refused"), payload("Quick", "fine"))
      start_worker(setup: middleware, lease: 2)
      await_events("error")
      await_events("done")
      open_gate
      expect(await_events("done", 2).map { _1["id"] }).to eq %w[fine refused]
    end

    it "moves the jobs behind one that Redis refuses" do
      redis.call("SET", "queue:broken", "not a list")
      schedule(payload("Quick", queue: "broken"))
      schedule(payload("Quick", "behind"), at: 1)
      start_worker(setup: middleware)
      await_events("done")
      eventually { entries("schedule").size == 1 }
    end

    it "neither loses nor doubles a job when its process dies in the middle of a batch" do
      schedule(*(1..600).map { payload("Quick", _1, queue: "idle") })
      schedule(payload("Quick", "slow", queue: "idle"), at: 1)
      schedule(*(601..700).map { payload("Quick", _1, queue: "idle") }, at: 2)
      schedule(*(701..750).map { payload("Quick", _1, queue: "idle") }, at: 0.5)
      start_worker(setup: middleware, lease: 1).tap { await_events("pushing") }.kill
      open_gate
      start_worker(setup: middleware, lease: 1)
      eventually { redis.call("ZCARD", "schedule").zero? }
      expect(queued_ids("idle")).to match_array [*1..750, "slow"]
    end

    it "commits what the middleware makes of a job: a delay, a drop or another job, which alone counts as new" do
      schedule(*%w[delay drop spawn].map { payload("Quick", _1, queue: "idle") })
      start_worker(metrics_port: port, setup: "#{fixture("client_middleware")}config.client_middleware { _1.add(Meddling) }")
      eventually { queued("idle").size == 2 }
      expect([queued_ids("idle"), entries("schedule").map { _1["args"] }]).to eq [%w[spawned spawn], [["delay"]]]
      expect(job_metric("jobs_enqueued_total", "Quick", "idle")).to eq 1
    end

    it "pushes a job whose middleware deletes its scheduled twins, and with them its own entry" do
      schedule(payload("Quick", "debounce"))
      start_worker(setup: "#{fixture("client_middleware")}config.client_middleware { _1.add(Meddling) }")
      expect(await_events("done").map { _1["id"] }).to eq ["debounce"]
    end

    it "doubles no job when its process is frozen until another has taken over the batch" do
      schedule(payload("Quick", "slow", queue: "idle"))
      frozen = start_worker(setup: middleware, lease: 1).tap { await_events("pushing") }.signal("STOP")
      open_gate
      start_worker(setup: middleware, lease: 1)
      eventually { queued("idle").any? }
      frozen.signal("CONT").stop
      expect(queued_ids("idle")).to eq ["slow"]
    end

    it "stays in Rust for Sidekiq's own" do
      worker = start_worker(setup: <<~RUBY)
        %w[active_support active_support/code_generator sidekiq/middleware/current_attributes sidekiq/middleware/i18n].each { require _1 }
        Sidekiq::CurrentAttributes.persist((Current = Class.new(ActiveSupport::CurrentAttributes)).name)
      RUBY
      expect(worker.log).to include "scheduler in Rust"
    end

    it "keeps its claim through a slow push, and loses nothing if it dies there" do
      schedule(payload("Quick", "slow"))
      first = start_worker(setup: middleware, lease: 2)
      await_events("pushing")
      start_worker(setup: middleware, lease: 2)
      await_leases(2)
      expect(events("pushing").size).to eq 1
      first.kill
      open_gate
      await_events("done")
    end
  end

  it "reads large due jobs a few at a time, though small ones came first" do
    schedule(*(1..473).map { payload("Quick", _1, queue: "idle") })
    80.times { schedule(payload("Quick", _1, "x" * (1 << 20), queue: "idle"), at: 1) }
    before = redis.info("memory")["used_memory"].to_i
    start_worker
    eventually { redis.call("ZCARD", "schedule").zero? }
    # One read of them all would copy each twice. What Lua has yet to collect varies.
    expect(redis.info("memory")["used_memory_peak"].to_i - before).to be < (60 << 20)
  end

  it "is not held up by a host whose clock is slow, which says so" do
    slow = start_worker(env: wrong_clock(-600))
    slow.await(/clock is \d+ s behind Redis's/)
    start_worker
    schedule(payload("Quick", "due"), at: Time.now.to_f)
    expect(await_events("done").first["id"]).to eq "due"
  end

  { "in Rust" => false, "through Ruby" => true }.each do |way, through_ruby|
    it "leaves another's claim alone on a host whose clock is fast, and moves what lies beyond it #{way}" do
      start_worker(setup: middleware)
      schedule(payload("Quick", "slow"))
      await_events("pushing")
      start_worker(setup: through_ruby ? middleware : "",
                   env: wrong_clock(600))
      schedule(payload("Quick", "early"), at: Time.now.to_f + 300)
      expect([await_events("done").map { _1["id"] }, entries("schedule").size]).to eq [["early"], 1]
      open_gate
      eventually { entries("schedule").empty? && queued.empty? && jobs_in_working_sets.zero? }
      expect([ids, events("pushing").size]).to eq [%w[early slow], 1]
    end
  end

  it "has a heartbeat that climbs without Redis, and ends at quiet" do
    worker = start_worker(metrics_port: port)
    redis.kill
    eventually { metrics["scheduler_poll_age_seconds"] > 2 }
    redis.start
    eventually { metrics["scheduler_poll_age_seconds"] < 1 }
    worker.signal("TSTP")
    eventually { !metrics.key?("scheduler_poll_age_seconds") }
    expect(metrics).not_to include("cron_poll_age_seconds")
  end

  it "leaves Sidekiq to prune dead processes" do
    redis.call("SADD", "processes", "gone:1:abc")
    start_worker(setup: eager_stock_poller)
    eventually { !redis.call("SMEMBERS", "processes").include?("gone:1:abc") }
  end
end
