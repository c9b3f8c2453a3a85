# frozen_string_literal: true

RSpec.describe "Fetch" do
  it "says in one line what is active" do
    expect(start_worker.log.lines.grep(/sidekiq-oxide/)).to match [/is active: reliable fetch \(lease 30 s\), recovery, scheduler in Rust, tracing off/]
  end

  it "keeps a job in Redis while it runs, and not after" do
    push("Gated", 1)
    start_worker
    await_events("start")
    expect(jobs_in_working_sets).to eq 1
    open_gate
    eventually { jobs_in_working_sets.zero? }
  end

  it "runs each job of a flood once, across two processes, and leaves no key" do
    workers = Array.new(2) { start_worker("-c", 10, env: { "SIDEKIQ_OXIDE_METRICS_PORT" => "off" }) }
    push_many("Quick", 1..5000)
    await_events("done", 5000)
    workers.each { _1.signal("TERM") }.each(&:wait)
    expect(ids.sort).to eq (1..5000).to_a
    expect(own_keys).to be_empty
  end

  it "hoards no slow job after a flood of quick ones" do
    2.times { start_worker("-c", 4) }
    push_many("Quick", 1..3000)
    push_many("Gated", 1..8)
    expect(await_events("start", 8).map { _1["pid"] }.tally.values).to eq [4, 4]
  end

  it "returns its buffer, in order, when the only thread is stuck, and then runs an urgent job first" do
    push_many("Quick", 1..2000, queue: "low")
    push("Gated", 0, queue: "low")
    push_many("Quick", 2001..4000, queue: "low")
    start_worker("-c", 1, "-q", "high", "-q", "low")
    await_events("start")
    eventually { jobs_in_working_sets == 1 }
    expect(queued_ids("low")).to eq (2001..4000).to_a

    push("Quick", "urgent", queue: "high")
    open_gate
    await_events("done", 2002)
    expect(ids[2000, 2]).to eq [0, "urgent"]
  end

  { "strict" => %w[-q urgent -q default], "weighted" => %w[-q urgent,1000 -q default,1] }.each do |order, queues|
    it "runs an urgent job ahead of a full buffer, in #{order} order" do
      push_many("Quick", 1..2000)
      push("PushingUrgent")
      push_many("Quick", 2001..4000)
      start_worker("-c", 1, *queues, setup: fixture("urgent"))
      await_events("done", 4001)
      expect(ids.index("urgent")).to be_between(2000, 2002)
    end
  end

  { "strict" => "", "weighted" => ",1" }.each do |order, weight|
    it "does not read each of hundreds of backlogged queues for each job, in #{order} order" do
      (1..400).each { push_many("Napping", 1..5, queue: "q#{_1}") }
      start_worker("-c", 1, *(1..400).flat_map { ["-q", "q#{_1}#{weight}"] }, setup: "class Napping < Quick; def perform(*) = sleep(0.02) && super; end")
      before = await_events("done", 2).then { [ids.size, redis.command_counts["llen"]] }
      await_events("done", before.first + 20)
      expect(redis.command_counts["llen"] - before.last).to be < (ids.size - before.first) * 5
    end
  end

  it "returns the buffer of a flood in order on TSTP" do
    push_many("Quick", 1..1000)
    push("Quieting")
    push_many("Quick", 1001..20_000)
    worker = start_worker("-c", 1, setup: 'class Quieting < Quick; def perform = Process.kill("TSTP", Process.pid); end')
    await_events("quiet")
    eventually { jobs_in_working_sets.zero? }
    worker.stop
    expect(ids + queued_ids).to eq (1..20_000).to_a
  end

  it "lets no idle capsule return a busy capsule's job" do
    push("Gated", 1)
    worker = start_worker("-c", 1, setup: 'config.capsule("twin") { _1.concurrency = 1; _1.queues = %w[default] }')
    await_events("start")
    worker.signal("TERM").await("Pausing to allow jobs to finish")
    expect([queued, jobs_in_working_sets]).to eq [[], 1]
    open_gate
    worker.wait
    expect([ids, queued]).to eq [[1], []]
  end

  it "idles on 385 queues without a command for each queue or thread, and is woken by a stock push" do
    start_worker("-c", 25, *(1..385).flat_map { ["-q", "q#{_1}"] })
    polls = -> { redis.command_counts.fetch("smembers") }
    # Its first fetch looks at every queue, and the last one last.
    push("Quick", 0, queue: "q385")
    await_events("done")
    polls.call.then { |so_far| eventually { polls.call >= so_far + 2 } }
    before = redis.command_counts
    eventually { polls.call >= before["smembers"] + 3 }
    after = redis.command_counts
    expect(after.except("info").values.sum - before.except("info").values.sum).to be < 300

    push("Quick", 1, queue: "q385")
    await_events("done", 2)
    expect(redis.call("CLIENT", "LIST")).to match(/flags=t /)
  end

  it "takes a job that is left, after backing off from many that others took" do
    start_worker(idle_backoff: 0.2)
    fetches = -> { redis.command_counts.fetch("llen", 0) }
    goal = fetches.call + 8
    eventually do
      redis.call("EVAL", "redis.call('LPUSH', KEYS[1], 'taken') redis.call('LPOP', KEYS[1])", 1, "queue:default")
      fetches.call >= goal
    end
    push("Quick", 1)
    expect(await_events("done").map { _1["id"] }).to eq [1]
  end

  describe "with fork" do
    let(:forking) { <<~RUBY }
      class Forking < Quick
        def perform(id)
          Process.wait(fork { Quick.perform_async("child \#{id}"); Sidekiq.logger.warn("from a child") })
          note("status", $?.exitstatus)
          super
        end
      end
    RUBY

    it "lets a job's child push, log and exit, without touching its parent's jobs" do
      push("Gated", 0)
      push_many("Forking", 1..5)
      push_many("Quick", 6..500)
      worker = start_worker(setup: forking, metrics_port: port)
      await_events("done", 505)
      eventually { jobs_in_working_sets == 1 }
      expect(ids).to match_array [*1..500, *(1..5).map { "child #{_1}" }]
      expect([ids("status"), worker.log.scan("from a child").size, get("/readyz").code]).to eq [[0] * 5, 5, "200"]
    end

    it "runs embedded in each child of a preloading server, with a working set each" do
      push_many("Gated", 1..4)
      server = start_script(<<~RUBY)
        require "sidekiq/capsule"
        config.default_capsule.identity
        Array.new(2) { fork { Sidekiq.configure_embed { nil }.tap(&:run).tap { await_gate }.stop } }.map { Process.wait2(_1).last.success? }
      RUBY
      await_events("start", 4)
      expect(own_keys.grep(/working/).size).to eq 2
      open_gate
      expect([finish(server), ids.sort, own_keys]).to eq [[true, true], [1, 2, 3, 4], []]
    end

    it "frees the metrics port and the lease though a startup hook's child and a job's child live on" do
      push("Lingering")
      worker = start_worker(metrics_port: port, setup: <<~RUBY)
        linger = -> { fork { note("child"); await_gate } }
        config.on(:startup, &linger)
        Lingering = Class.new(Quick) { define_method(:perform, &linger) }
      RUBY
      await_events("child", 2)
      worker.stop
      expect(own_keys.grep_v(/backlog/)).to be_empty
      expect { get("/livez") }.to raise_error(Errno::ECONNREFUSED)
    ensure
      open_gate
    end
  end
end
