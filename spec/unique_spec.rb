# frozen_string_literal: true

RSpec.describe "A unique job" do
  def worker(*, setup: "", **) = start_worker(*, setup: fixture("unique_jobs") + setup, lease: 1, **)

  def client(code, **) = script(code, setup: fixture("unique_jobs"), **)

  def locks = own_keys.grep(/:unique:/)

  def lock_life = redis.call("TTL", locks.first)

  describe "at the push" do
    it "is dropped, logged and counted while one with the same class, queue and arguments exists" do
      process = start_script(<<~RUBY, setup: fixture("unique_jobs"))
        jids = [Unique.perform_async(1), Unique.perform_async(1), Unique.perform_async(2), Unique.set(queue: "low").perform_async(1),
                UniqueUntilStart.perform_async(1), Unique.set(unique_for: false).perform_async(1)]
        [jids, Sidekiq::Oxide::MetricsApp.call("REQUEST_METHOD" => "GET").last.join]
      RUBY
      jids, text = finish(process)
      expect(jids).to match [String, nil, String, String, String, String]
      expect(process.log).to include "job #{jids.first} holds its unique lock"
      counts = metrics(text:).values_at(*%w[oxide_jobs_duplicate jobs_enqueued].map { %(#{_1}_total{queue="default",worker="Unique"}) })
      expect([counts, queued.size]).to eq [[1, 3], 4]
    end

    it "is compared by its class's own context, and whatever the order of a hash's keys" do
      jids = client(<<~RUBY)
        [[1, "a"], [1, "b"], [2, "a"]].map { UniqueByAccount.perform_async(*_1) } +
          [{ "a" => 1, "b" => 2 }, { "b" => 2, "a" => 1 }].map { Unique.perform_async(_1) }
      RUBY
      expect(jids).to match [String, nil, String, String, nil]
    end

    it "is one Active Job for equal arguments" do
      client("ActiveUnique.perform_later(a: 1, b: 2); ActiveUnique.perform_later(b: 2, a: 1); ActiveJob.perform_all_later(ActiveUnique.new(a: 1, b: 2))")
      expect([queued.size, lock_life]).to match [1, be_between(500, 600)]
    end

    it "locks a scheduled job for its delay too" do
      expect(client("[Unique.perform_in(3600, 1), Unique.perform_async(1)]")).to match [String, nil]
      expect([entries("schedule").size, lock_life]).to match [1, be_between(4000, 4200)]
    end

    it "costs one round trip once Redis knows the script, and one for each slice of a bulk push" do
      jids = client("Unique.perform_async(1); Unique.perform_bulk([1, 2, 2, 3, 4, 3].zip, batch_size: 3)")
      expect([jids, queued_ids]).to match [[nil, String, nil, String, String, nil], [1, 2, 3, 4]]
      expect(redis.command_counts.slice("eval", "evalsha", "multi")).to eq("evalsha" => 3, "eval" => 1)
    end

    it "lets one of many processes win" do
      racers = Array.new(3) { start_script("note('ready'); await_gate; (1..300).count { Unique.perform_async(_1) }", setup: fixture("unique_jobs")) }
      await_events("ready", 3)
      open_gate
      expect([racers.sum { finish(_1) }, queued_ids.sort]).to eq [300, [*1..300]]
    end

    it "has both a lock and a job, or neither, when the push fails" do
      redis.call("SET", "queue:broken", "text")
      expect(client("Unique.set(queue: 'broken').perform_async(1) rescue $!.message")).to include "WRONGTYPE"
      redis.call("CONFIG", "SET", "maxmemory", 1)
      expect(client("Unique.perform_async(1) rescue $!.message")).to include "OOM"
      expect([locks, queued]).to eq [[], []]
    end

    it "is pushed once, and keeps its jid, when the reply is lost" do
      proxy = own(FaultProxy.new(redis.port))
      proxy.drop_next(:reply, "*0\r\n")
      jid = client("Unique.perform_async(1)", env: { "REDIS_URL" => proxy.url })
      expect([proxy.sprung?, queued.map { _1["jid"] }]).to eq [true, [jid]]
    end

    it "is accepted once unique_for has passed, as for a job that stock has run" do
      client("Unique.set(unique_for: 0.05).perform_async(1)")
      eventually { own_keys.empty? }
      expect(client("Unique.perform_async(1)")).to be_a String
    end

    it "is not awaited by JobWaiter if it is dropped" do
      open_gate
      worker
      expect(client("Sidekiq::Oxide::JobWaiter.track { Unique.perform_bulk([[1], [1]]) }.result(30).then { [_1.complete?, _1.total] }")).to eq [true, 1]
    end

    it "refuses a wrong option by name" do
      messages = client("[{ unique_for: true }, { unique_for: -1 }, { unique_until: :done }].map { Unique.set(_1).perform_async rescue $!.message }")
      expect(messages).to match [/\Aunique_for of Unique is true/, /\Aunique_for of Unique is -1/, /\Aunique_until of Unique is :done/]
    end

    it "refuses a context that is nil, or that JSON cannot hold" do
      messages = client(<<~RUBY)
        [nil, Object.new, [1, { "a" => Object.new }], Float::NAN, [nil, { a: 1.5 }]].map do |context|
          Unique.define_singleton_method(:sidekiq_unique_context) { |_job| context }
          Unique.perform_async rescue $!.message
        end
      RUBY
      expect([messages, queued.size]).to match [[*[/\Asidekiq_unique_context of Unique returned/] * 4, /\A\h{24}\z/], 1]
    end

    it "is left to Sidekiq Enterprise, where that is loaded" do
      enterprise = "module Sidekiq::Enterprise; end\n"
      expect(script("Array.new(2) { Unique.perform_async(1) }", setup: enterprise + fixture("unique_jobs"))).to all be_a String
    end
  end

  describe "keeps its lock" do
    it "when it comes due, through client middleware or not" do
      { "in Rust" => "", "through Ruby" => "#{fixture("client_middleware")}config.client_middleware.add(Meddling)" }.each_with_index do |(way, setup), id|
        jid = client("Unique.perform_in(3600, #{id})")
        make_due("schedule")
        process = worker("-q", "none", setup:)
        eventually { queued.any? { _1["jid"] == jid } }
        expect(process.tap(&:stop).log).to include "scheduler #{way}"
      end
      expect(client("[0, 1].map { Unique.perform_async(_1) }")).to eq [nil, nil]
    end

    it "for as long as it runs, past unique_for and the lease" do
      worker
      client("Unique.set(unique_for: 2).perform_async(1)")
      await_events("start")
      await_leases(6, lease: 1)
      expect(client("Unique.perform_async(1)")).to be_nil
    end

    it "from its start, if the lock had lapsed in the queue" do
      client("Unique.set(unique_for: 0.05).perform_async(1)")
      eventually { locks.empty? }
      worker
      eventually { locks.any? }
      expect(client("Unique.perform_async(1)")).to be_nil
      open_gate
      eventually { locks.empty? }
    end

    it "through a crash, and gives it up when the recovered job has run" do
      client("Unique.perform_async(1)")
      worker.tap { await_events("start") }.kill
      expect(client("Unique.perform_async(1)")).to be_nil
      open_gate
      worker
      eventually { locks.empty? }
      expect(ids).to eq [1]
    end

    it "through a backoff that is longer than unique_for, and a retry by hand" do
      client("UniqueFailing.perform_async(1)")
      worker(setup: "UniqueFailing.sidekiq_retry_in { 86_400 }")
      eventually { entries("retry").any? }
      expect([client("UniqueFailing.perform_async(1)"), lock_life]).to match [nil, be > 86_400]
      open_gate("mended")
      client("Sidekiq::RetrySet.new.retry_all")
      eventually { locks.empty? }
      expect(ids).to eq [1]
    end

    it "through retry_on, whose new job is no duplicate" do
      client("ActiveUnique.perform_later(1, 'EOFError')")
      worker
      eventually { lock_life > 3600 }
      client("ActiveUnique.perform_later(1, 'EOFError')")
      make_due("schedule")
      eventually { locks.empty? }
      expect([ids("start"), ids]).to eq [[1, 2], [2]]
    end
  end

  describe "gives its lock up" do
    { "at success" => "Quick.set(unique_for: 600)", "in the dead set" => "UniqueFailing.set(retry: 0)",
      "when it is discarded" => "UniqueFailing.set(retry: false)" }.each do |moment, job|
      it moment do
        client("#{job}.perform_async(1)")
        expect(locks.size).to eq 1
        worker
        eventually { locks.empty? }
      end
    end

    it "as a pill" do
      client("Killer.set(unique_for: 600).perform_async(1)")
      launch(lease: 1, max_recoveries: 1).wait
      launch(lease: 1, max_recoveries: 1).wait
      worker(max_recoveries: 1)
      eventually { entries("dead").any? }
      expect(locks).to be_empty
    end

    it "before its thread's next job, which may push a twin" do
      open_gate
      client("20.times { Unique.perform_async(_1); PushingTwin.perform_async(_1) }")
      worker("-c", 1)
      expect(await_events("pushed", 20).map { _1["id"] }).to all be_a String
    end

    it "but not a later job's" do
      client("Unique.perform_async(1)")
      redis.call("DEL", *locks)
      holder = client("Unique.perform_in(3600, 1)")
      open_gate
      worker.tap { await_events("done") }.stop
      expect(redis.call("GET", locks.first)).to eq holder
    end

    { "Queue.new.first.delete" => 0, "Queue.new.clear" => 0, "Queue.new.💣" => 0, "ScheduledSet.new.first.delete" => 60,
      "ScheduledSet.new.clear" => 60, "ScheduledSet.new.first.kill" => 60, "ScheduledSet.new.then { _1.delete(_1.first.score, _1.first.jid) }" => 60,
      "ScheduledSet.new.then { |set| set.fetch(set.first.score).first.delete }" => 60 }.each do |call, delay|
      it "at Sidekiq::#{call}" do
        expect(client("Unique.perform_in(#{delay}, 1); Sidekiq::#{call}; [Unique.perform_async(1), Unique.perform_async(1)]")).to match [String, nil]
        expect([queued.size, entries("schedule")]).to eq [1, []]
      end
    end

    it "with many others, when their queue is cleared" do
      client("Unique.perform_bulk((1..1700).zip); Unique.set(queue: 'kept').perform_async(1); Sidekiq::Queue.new.clear")
      expect([locks.size, queued, redis.call("SMEMBERS", "queues")]).to eq [1, [], ["kept"]]
    end

    { "Queue" => 0, "ScheduledSet" => 600 }.each do |list, delay|
      it "and no lock is left without its job, when a #{list} is cleared beside a producer" do
        client(<<~RUBY)
          Unique.perform_in(#{delay}, "first")
          producer = Thread.new { 2000.times { Unique.perform_in(#{delay}, _1) } }
          Sidekiq::#{list}.new.clear while producer.alive?
        RUBY
        expect(locks.size).to eq queued.size + entries("schedule").size
      end
    end
  end

  describe "until its start" do
    it "accepts one more while it runs, which starts afterwards" do
      client("UniqueUntilStart.perform_async(1)")
      2.times { worker }
      await_events("start")
      expect(client("Array.new(2) { UniqueUntilStart.perform_async(1) }")).to match [String, nil]
      eventually { own_keys.grep(/:unique-line:/).any? }
      open_gate
      await_events("done", 2)
      expect(events.map { _1["kind"] }.grep(/start|done/)).to eq %w[start done start done]
      eventually { own_keys.grep(/:unique(:|-turn)/).empty? }
    end
  end

  it "is not pushed by cron while the last occurrence is still there, which is logged and counted" do
    cron_file = write("cron.yml", "once: { cron: '* * * * * *', class: Unique, args: [1] }\ntick: { cron: '* * * * * *', class: Quick }")
    process = worker(metrics_port: port, cron_file:)
    await_events("done", 4)
    await_events("start")
    expect([ids("start"), queued.map { _1["class"] } - ["Quick"]]).to eq [[1], []]
    process.await(%(Cron entry "once" is not pushed, because job #{events("start").first["jid"]} holds its unique lock))
    eventually { job_metric("oxide_jobs_duplicate_total", "Unique")&.positive? }
  end

  describe "under Sidekiq::Testing, without Redis" do
    def test(code) = client("require 'sidekiq/testing'\n#{code}", env: { "REDIS_URL" => "redis://127.0.0.1:#{port}" })

    it "is locked until it has run, is cleared or its time is up" do
      expect(test(<<~RUBY)).to eq [true, false, true, true, true]
        push = -> { !UniqueByAccount.perform_async(1).nil? }
        later = Time.now + 601
        [push.call, push.call, UniqueByAccount.drain.then { push.call }, Sidekiq::Job.clear_all.then { push.call },
         Time.define_singleton_method(:now) { later }.then { push.call }]
      RUBY
    end

    it "costs no more to push when many are queued" do
      first, last = test(<<~RUBY).values_at(0, -1)
        Array.new(5) do |round|
          calls = 0
          TracePoint.new(:call, :c_call, :b_call) { calls += 1 }.enable { 100.times { Unique.perform_async(round, _1) } }
          calls
        end
      RUBY
      expect(last).to be < first * 1.2
    end

    it "is one Active Job" do
      expect(test("2.times { ActiveUnique.perform_later(0) }; Sidekiq::Job.jobs.size")).to eq 1
    end

    it "is locked while it runs inline" do
      expect(test(<<~RUBY)).to all be_a String
        class Again < Unique; def perform = Between.perform_async; end
        class Between < Quick; def perform = note("pushed", Again.perform_async); end
        Sidekiq::Testing.inline! { Array.new(2) { Again.perform_async } }
      RUBY
      expect(ids("pushed")).to eq [nil, nil]
    end
  end
end
