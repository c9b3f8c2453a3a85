# frozen_string_literal: true

RSpec.describe "Jobs that wait for a limit or a turn" do
  include WaitListProbes

  # One thread runs a limited job, and the other a fair one.
  def fill_wait_lists(**)
    push_raw(*(1..1201).map { payload("OneAtATime", _1, enqueued_at: stamp(Time.now - 7200)) })
    push_raw(*(2001..2011).map { payload("Fair", _1, "a", "gate", enqueued_at: stamp(Time.now - 600)) })
    worker("-c", 2, "-t", 1, **).tap { await_events("start", 2) && await_waiting(1210) }
  end

  def run(*) = command(*).then { [_1.wait.exitstatus, _1.log] }

  def quiet(process) = process.signal("TSTP").tap { eventually { run("status").last.match?(/ quiet$/) } }

  it "count in their limit's gauges and in their queue's" do
    fill_wait_lists(metrics_port: port, sample_interval: 0.2)
    page = await_metrics { _1.values_at('oxide_limit_waiting_jobs{limit="OneAtATime"}', 'queue_size{queue="default"}') == [1200, 10] }
    latencies = page.values_at('oxide_limit_latency_seconds{limit="OneAtATime"}', 'queue_latency_seconds{queue="default"}')
    expect(latencies).to match [be_between(7200, 9000), be_between(600, 2400)]
    expect(run("status").last).to match(/^  default +10 .* open +10$/).and match(/^  OneAtATime +1,200 /)
  end

  describe "with no worker left" do
    def census
      status = JSON.parse(run("status", "--json").last)
      [*status["queues"].first.values_at("size", "latency"), status["limits"].map { _1["name"] }]
    end

    def await_size(size) = eventually { census.then { _1 if _1.first == size } }

    it "count in their queue's gauges once their rate has room, and not before" do
      push_numbered("TwoAnHour", 1..5)
      push_raw(*(1..200).map { payload("Slow", _1, enqueued_at: stamp(Time.now - 7200)) })
      open_gate
      worker(setup: "class Slow < Quick; sidekiq_limit rate: 1, per: 1; end").tap { await_events("done", 3) }.stop
      redis.call("ZADD", "oxide:v1:due:default", 0, "TwoAnHour/3600000")
      expect(await_size(202 - ids.size)).to match [Integer, be >= 7200, ["TwoAnHour"]]
    end

    it "count in their queue's gauges once a quiet worker has freed the last slot" do
      push_numbered("OneAtATime", 1..5)
      process = worker.tap { await_events("start") && await_waiting(4) }
      quiet(process)
      open_gate
      process.stop
      expect(await_size(4)).to match [4, be_positive, []]
    end
  end

  it "are released to their queue in order, where stock runs them" do
    fill_wait_lists.stop
    push("Quick", 3000)
    expect(run("release")).to eq [0, "Returned 1,212 jobs to default\n"]
    expect(queued_ids.group_by { _1 / 2000 }).to eq(0 => [*1..1201], 1 => [*2001..2011, 3000])
    expect([leftover_keys, run("release")]).to eq [[], [0, "No job is waiting\n"]]
    start_worker(oxide: false, setup: "OneAtATime = Fair = Quick")
    await_events("done", 1213)
  end

  it "are not released beside a worker that would take them back, unless their queue is paused" do
    fill_wait_lists
    expect(run("release")).to match [1, /Stop them, or pause default/]
    run("pause", "default")
    expect(run("release")).to match [1, /^Returned 1,210 jobs to default$/]
    open_gate
    await_no_leftovers
  end

  it "are refused with their queue's name as plain text" do
    push("OneAtATime", 1, queue: "odd\e[2J")
    push("OneAtATime", 2, queue: "odd\e[2J")
    worker("-q", "odd\e[2J")
    eventually { redis.call("SCARD", "oxide:v1:waiting-queues") == 1 }
    expect(run("release")).to match [1, end_with("or pause odd\\e[2J\n")]
  end

  describe "while a slot is held" do
    let!(:holder) { push_numbered("OneAtATime", 1..5) && worker("-t", 1).tap { await_events("start") && await_waiting(4) } }

    def expect_unfinished_release = expect(run("release")).to match([1, include("Returned 4 jobs to default", "run release again")])

    def expect_last_release = expect([run("release"), queued_ids]).to eq([[0, "Returned 1 job to default\n"], [*1..5]])

    def crash = holder.kill.then { eventually { run("status").last.include?("JOBS HELD") } }

    it "by a quiet worker are released, and the command asks to be run again" do
      quiet(holder)
      expect_unfinished_release
      holder.stop
      expect_last_release
    end

    it "by a dead worker are released, and the command asks to be run again" do
      crash
      expect_unfinished_release
      run("recover")
      expect_last_release
    end
  end

  it "go with their queue when it is cleared, and so do their locks" do
    script("OneAtATime.set(unique_for: 600).perform_bulk((1..700).zip)", setup: fixture("limited_jobs"))
    worker
    await_waiting(699)
    script("Sidekiq::Queue.new.clear")
    open_gate
    eventually { leftover_keys == ["oxide:v1:any-unique"] }
    expect(ids).to eq [1]
  end
end
