# frozen_string_literal: true

RSpec.describe "Debounced jobs" do
  let(:app) { fixture("debounced_jobs") }
  let(:keys) { { "SIDEKIQ_OXIDE_ENCRYPTION_KEYS" => "1:#{"ab" * 32}" } }

  def client(code, setup: "", **) = script(code, setup: app + setup, **)

  def arguments(set = "schedule") = entries(set).map { _1["wrapped"] ? _1["args"].first["arguments"] : _1["args"] }

  def records = own_keys.grep(/:debounce:/)

  it "leaves one job for each tenant and document, with the last arguments, however the pushes race" do
    last, waits = client(<<~RUBY)
      Array.new(5) { Thread.new { 10.times { Reindex.perform_async("a", _1) } } }.each(&:join)
      Reindex.perform_bulk([["b", 1], ["a", 1], ["b", 2]])
      %w[acme globex].product([1, 2]) { |tenant, version| Current.set(tenant:) { ActiveReindex.perform_later("c", version) } }
      ActiveJob.perform_all_later(ActiveReindex.new("d", 1), ActiveReindex.new("d", 2))
      [1, 2].each { Reindex.set(unique_for: 600).perform_async("unique", _1) }
      [1, 2].each { Reindex.perform_in(60, "a", "timed \#{_1}") }
      began = Time.now
      last = Reindex.perform_async("a", "last")
      [last, [began, Time.now].map { Sidekiq::ScheduledSet.new.find_job(last).at - _1 }]
    RUBY

    expect(arguments).to contain_exactly(["a", "timed 1"], ["a", "timed 2"], %w[a last], ["b", 2], ["c", 2], ["c", 2], ["d", 2], ["unique", 2])
    expect(entries("schedule").last["jid"]).to eq last
    expect(waits).to match [be >= 599.99, be <= 600.01]
    expect(records.map { redis.call("TTL", _1) }).to all be > 6000
  end

  it "is put off for debounce_max at most, or ten periods of quiet, in one command for each push" do
    delays, commands = client(<<~RUBY)
      def Time.now = Time.at($now)
      start = Process.clock_gettime(Process::CLOCK_REALTIME).floor
      delays = { "a" => {}, "b" => { debounce_max: 900 } }.map do |document, options|
        jid = (0..20).map { $now = start + (_1 * 500); Reindex.set(options).perform_async(document, _1) }.last
        Sidekiq::ScheduledSet.new.find_job(jid).score - start
      end
      commands = []
      RedisClient::RubyConnection.prepend(Module.new do
        define_method(:write) { |command| (commands << command.first) && super(command) }
        define_method(:write_multi) { |all| commands.concat(all.map(&:first)) && super(all) }
      end)
      Reindex.perform_async("a", 0)
      [delays, commands]
    RUBY

    expect([delays, commands, arguments.size]).to eq [[6000, 900], %w[EVALSHA], 2]
  end

  it "runs exactly once more for the pushes during a run, and never after a later push has" do
    # So that only the end of a run brings its twin back.
    patch = "Sidekiq::Oxide.const_get(:Debounce)::Turn.then { _1.send(:remove_const, :RECHECK_SECONDS); _1::RECHECK_SECONDS = 600 }"
    worker = start_worker("-c", 3, setup: app + patch)
    [%w[Reindex perform_async], %w[ActiveReindex perform_later]].each do |name, push|
      client("#{name}.#{push}('#{name}', 'slow'); #{name}.#{push}('retried #{name}', 'failing')")
    end
    make_due("schedule")
    eventually { events("start").size == 4 && (arguments("retry") + arguments).size == 2 }
    stale = %w[retry schedule].flat_map { |set| redis.call("ZRANGE", set, 0, -1).map { [set, _1] } }
    bring_forward = -> { (redis.call("ZRANGE", "schedule", 0, -1) - stale.map(&:last)).each { redis.call("ZADD", "schedule", "XX", 0, _1) } }

    [1, 2].each do |version|
      client("Reindex.perform_async('Reindex', #{version}); ActiveReindex.perform_later('ActiveReindex', #{version})")
      bring_forward.call
      eventually { entries("schedule").count { _1["enqueued_at"] } == 2 }
    end
    client("Reindex.perform_async('retried Reindex', 1); ActiveReindex.perform_later('retried ActiveReindex', 1)")
    bring_forward.call
    await_events("done", 2)
    open_gate
    await_events("done", 6)
    client("Reindex.perform_async('retried Reindex', 2)")
    make_due("retry")
    worker.await("is dropped")
    eventually { %w[retry schedule].each { make_due(_1) } && records.empty? }

    runs = ids("start").group_by(&:first).transform_values { _1.map(&:last) }
    expect(runs).to eq("Reindex" => ["slow", 2], "ActiveReindex" => ["slow", 2],
                       "retried Reindex" => ["failing", 1, 2], "retried ActiveReindex" => ["failing", 1])
    expect(arguments + arguments("retry") + arguments("dead")).to eq []
  end

  it "keeps a batch's jobs and tracked ones among themselves, and a secret out of Redis" do
    start_worker(setup: app, env: keys)
    pusher = start_script(<<~RUBY, setup: app, env: keys)
      batch = Sidekiq::Oxide::Batch.new.on(:success, Indexed)
      2.times { |round| batch.jobs { 3.times { Reindex.perform_async("a", "batch \#{round}\#{_1}") } } }
      tracker = Sidekiq::Oxide::JobWaiter.track { 2.times { Reindex.perform_async("a", "tracked \#{_1}") } }
      2.times { Reindex.set(encrypt: true).perform_async("a", "secret \#{_1}") }
      warn "pending \#{batch.status.pending}"
      tracker.result(60).succeeded.size
    RUBY
    pusher.await("pending 1")
    expect(records.map { redis.call("HGETALL", _1) }.to_s).not_to include "secret"
    make_due("schedule")

    expect([finish(pusher), await_events("callback").first["id"]]).to eq [2, 6]
    expect(await_events("done", 3).map { _1["id"].last }).to contain_exactly("batch 12", "tracked 1", "secret 1")
  end

  it "debounces pushes that were kept in an outage, and lets none of them replace a later one" do
    env = { "SIDEKIQ_OXIDE_RELIABLE_PUSH" => File.join(dir, "unsent"), "REDIS_URL" => redis.url }
    redis.kill
    held_up = start_script("%w[a b].product([1, 2]) { Reindex.perform_async(*_1) }; warn 'kept'; sleep", setup: app, env:)
    held_up.tap { _1.await(/^kept$/) }.kill
    redis.start
    client("Reindex.perform_async('a', 3)")
    start_worker(env:)

    eventually { arguments.include?(["b", 2]) }
    expect(arguments).to contain_exactly(["a", 3], ["b", 2])
  end

  it "refuses a wrong option by name, where the class is defined" do
    wrong = [{ debounce: true }, { debounce: 0 }, { debounce: 60, debounce_max: "1" }, { debounce: 60, debounce_max: 30 },
             { debounce_max: 60 }, { unique_until: :start }, { unique_for: 60, unique_until: :done }]
    messages = client(<<~RUBY)
      class Wrong < Quick; end
      class ActiveWrong < ActiveJob::Base; end
      Class.new(Reindex) { sidekiq_options debounce_max: 10.minutes }.then { Class.new(_1) { sidekiq_options debounce: false } }
      [Wrong, ActiveWrong].map { |job| #{wrong}.map { |options| job.sidekiq_options(options) rescue $!.message } } <<
        [(Reindex.set(debounce: -1).perform_async(1, 1) rescue $!.message)]
    RUBY

    starts = ["debounce of %s is true", "debounce of %s is 0", 'debounce_max of %s is "1"', "debounce_max of %s is 30; it must be at least",
              "debounce_max of %s does nothing without debounce", "unique_until of %s does nothing without unique_for",
              "unique_until of %s is :done"]
    expect(messages).to match [*%w[Wrong ActiveWrong].map { |name| starts.map { start_with(format(_1, name)) } },
                               [start_with("debounce of Reindex is -1")]]
  end

  it "replaces a twin in the fake queues under Sidekiq::Testing" do
    waiting = client(<<~RUBY, setup: "require 'sidekiq/testing'\n", env: { "REDIS_URL" => "unix://#{dir}/no-redis" })
      3.times { Reindex.perform_async("a", _1) }
      Reindex.perform_bulk([["b", 1], ["b", 2]])
      Reindex.perform_in(60, "a", "timed")
      Current.set(tenant: "acme") { Reindex.perform_async("a", "acme") }
      Sidekiq::Oxide::Batch.new.on(:success, Indexed).jobs { 3.times { Reindex.perform_async("a", "batch \#{_1}") } }
      Reindex.jobs.map { _1["args"].last }.tap { Sidekiq::Job.drain_all }
    RUBY

    expect([waiting, ids("callback")]).to eq [[2, 2, "timed", "acme", "batch 2"], [3]]
  end
end
