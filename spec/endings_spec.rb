# frozen_string_literal: true

RSpec.describe "How a job ends" do
  def worker(*, setup: "", **) = start_worker(*, setup: fixture("endings") + setup, **)

  def counts(name) = %w[success failed interrupted].map { job_metric("jobs_#{_1}_total", name) }

  def dead = entries("dead").map { _1.values_at("jid", "error_class") }

  it "is back in its queue, as on stock, when it, a middleware or rescue_from swallows the shutdown" do
    setup = "#{fixture("active_jobs")}config.server_middleware { _1.add(SwallowingMiddleware) }"
    stock, ours = [false, true].map do |oxide|
      redis.call("FLUSHALL")
      started = events("start").size
      push("SwallowingShutdown", "job")
      push("Gated", "middleware")
      script("RescuingEverything.perform_later.job_id", setup: fixture("active_jobs"))
      process = worker("-c", 3, "-t", 1, oxide:, setup:)
      await_events("start", started + 3)
      process.stop
      queued.map { _1["wrapped"] || _1["class"] }.sort
    end
    expect([stock, ours]).to all(eq(%w[Gated RescuingEverything SwallowingShutdown]))
  end

  describe "when its thread exits or is killed" do
    it "is in the dead set, once, as a failure, and the thread is replaced" do
      jids = %w[ExitingThread KilledThread].map { push(_1, 1, retry: false) }
      push("Quick", "later")
      worker("-c", 1, metrics_port: port)
      await_events("done")
      expect(dead).to eq jids.product(["Sidekiq::Oxide::ThreadKilled"])
      expect([ids("death"), ids("error").size, ids]).to eq [jids, 2, ["later"]]
      expect([counts("ExitingThread"), counts("KilledThread")]).to all(eq([0, 1, 0]))
      eventually { metrics['oxide_thread_restarts_total{thread="processor"}'] == 2 }
    end

    it "fails /livez for as long as no thread can be started" do
      worker("-c", 1, metrics_port: port, setup: "require 'sidekiq/processor'; Sidekiq::Processor.prepend(FailingToStartThreads)")
      open_gate("no_threads")
      push("ExitingThread", 1)
      expect(eventually { get("/livez").then { _1 if _1.code == "503" } }.body).to include "has lost threads"
      File.delete(File.join(dir, "no_threads"))
      push("Quick")
      await_events("done")
      eventually { get("/livez").code == "200" }
    end

    it "is not buried when the whole process is exiting" do
      push("Gated", 1)
      script("Sidekiq.configure_embed { nil }.run; sleep 0.01 until File.read('events').include?('start')")
      worker(lease: 1)
      open_gate
      redis.call("ZRANGE", "oxide:v1:leases", 0, -1).each { redis.call("ZADD", "oxide:v1:leases", "XX", 0, _1) }
      await_events("done")
      expect(dead).to be_empty
    end
  end

  it "earns a strike each time that nobody books it, and is then buried" do
    jid = push("RaisingShutdown", 1)
    worker(max_recoveries: 2)
    await_events("error")
    expect(events("start").map { _1["recoveries"] }).to eq [0, 1, 2]
    expect([dead, ids("death"), queued]).to eq [[[jid, "Sidekiq::Oxide::PoisonPill"]], [jid], []]
  end

  it "is not changed by what a handler raises, which is reported" do
    jids = [0, false].map { push("Failing", 1, retry: _1) }
    process = worker("-c", 1, setup: <<~RUBY)
      config.death_handlers.unshift(->(*) { raise NotImplementedError, "in a death handler" })
      config.error_handlers << ->(*) { raise NotImplementedError, "in an error handler" }
    RUBY
    push("Quick")
    await_events("done")
    expect([ids("start"), ids("death"), dead.map(&:first)]).to eq [[1, 1], jids, jids.first(1)]
    expect(ids("error")).to eq %w[NotImplementedError RuntimeError] * 2
    expect(process.log).to include "in an error handler"
  end

  { "an error handler" => ["error_handlers", true, "retry"], "a death handler" => ["death_handlers", 0, "dead"],
    "the death handler of a job that is not kept" => ["death_handlers", false, nil] }.each do |handler, (list, retries, set)|
    it "is settled before #{handler} is called, so that a kill there repeats nothing" do
      push("Failing", 1, retry: retries)
      process = worker(setup: "config.#{list} << ->(*) { note('handling'); await_gate }")
      await_events("handling")
      process.kill
      expect([jobs_in_working_sets, queued, redis.call("KEYS", "*") & %w[retry dead]]).to eq [0, [], [*set]]
    end
  end

  it "is not decided by the death of another job that it kills with its own error" do
    jid = push("KillingAnother", retry: 0)
    worker
    await_events("error")
    expect([dead.map(&:first), ids("death")]).to all(eq(["other", jid]))
  end

  it "is a retry beside a plugin that sends commands of its own from the retry code, or that fetches twice" do
    push("Quick", "put off")
    2.times { push("Failing") }
    start_worker("-c", 1, setup: <<~RUBY)
      #{fixture("endings")}require "sidekiq/processor"
      Sidekiq::JobRetry.prepend(CountingRetries)
      Sidekiq::Processor.prepend(FetchingTwice)
    RUBY
    eventually { entries("retry").size == 2 }
    expect([redis.call("GET", "counted"), dead, ids]).to eq ["1", [], []]
  end

  it "is shielded by its caller's interrupt mask when it runs inline" do
    push("Shielding")
    worker
    expect([await_events("error").first["id"], ids]).to eq ["IOError", ["shielded"]]
  end

  it "writes one retry though the reply to its settlement is lost" do
    proxy = own(FaultProxy.new(redis.port))
    worker(env: { "REDIS_URL" => proxy.url })
    push("Failing", "first")
    await_events("error")
    redis.call("DEL", "retry")
    # How settle.lua's reply begins: four values, of which the first two say that nothing was refused.
    proxy.drop_next(:reply, "*4\r\n*0\r\n_\r\n")
    push("Failing", "second")
    await_events("error", 2)
    expect([proxy.sprung?, entries("retry").size, jobs_in_working_sets, ids("start")]).to eq [true, 1, 0, %w[first second]]
  end

  it "has one outcome when the reloader raises after perform" do
    key = "oxide:v1:waiter:#{SecureRandom.uuid}"
    push("Quick", oxide_waiter: ["tracked", key])
    push("Failing")
    worker(metrics_port: port, setup: "config[:reloader] = FailingReloader")
    await_events("error", 2)
    expect([counts("Quick"), entries("retry").size, redis.call("LLEN", key)]).to eq [[0, 1, 0], 2, 0]
  end

  it "counts what Active Job retries or discards as a failure, as its waiter does" do
    script('Flaky.perform_later(1); Flaky.perform_later(9, "KeyError").job_id', setup: fixture("active_jobs"))
    worker(metrics_port: port, setup: fixture("active_jobs"))
    eventually { job_metric("jobs_executed_total", "Flaky") == 3 }
    expect(counts("Flaky")).to eq [1, 2, 0]
  end

  it "tells a job, and its threads, how often a crash has interrupted it" do
    push("CountingRecoveries", 1)
    2.times { |crashes| worker(lease: 1).tap { await_events("start", crashes + 1) }.kill }
    worker(lease: 1)
    expect(await_events("recoveries", 3).map { _1["id"] }).to eq [[0, 0], [1, 1], [2, 2]]
    expect(script("[Sidekiq::Oxide.current_job, (require 'sidekiq/testing'; Sidekiq::Oxide.current_job.recoveries)]")).to eq [nil, 0]
  end

  it "makes three native calls for a plain job" do
    push_many("Quick", 1..200)
    worker("-c", 1, setup: <<~RUBY)
      config.logger.level = :warn
      calls = []
      watch = TracePoint.new(:c_call) { calls << _1.method_id if Thread.current.name =~ /processor/ && _1.defined_class.name =~ /Oxide::Native/ }
      Quick.prepend(Module.new { define_method(:perform) { |id| id == 100 ? watch.enable(target_thread: nil) : (note("calls", calls) if id == 110) } })
    RUBY
    expect(await_events("calls").first["id"].tally).to eq("settle" => 10, "take" => 10, "begin_job" => 10)
  end
end
