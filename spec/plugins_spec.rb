# frozen_string_literal: true

RSpec.describe "Plugins" do
  def worker_with(code, *, first: false, **)
    plugin = "require #{File.join(Sandbox::ROOT, "spec/fixtures/stand_ins").inspect}\n#{code}\n"
    start_worker(*, oxide: !first, setup: "#{plugin}require 'sidekiq/oxide'", metrics_port: port, **)
  end

  { "before" => true, "after" => false }.each do |order, first|
    context "when loaded #{order} the gem" do
      %w[fetch_class fetch_class_at_startup fetch_class_in_the_manager wrapping_the_last_owner patch_of_basic_fetch].each do |way|
        it "keep the fetch_class that they take by #{way.tr("_", " ")}, and boot says so once" do
          push("Quick")
          worker = worker_with("StandIns.#{way}", first:)
          eventually { job_metric("jobs_success_total", "Quick") == 1 }
          expect(worker.log.lines.grep(/WARN/)).to match [/StandIns::\w+ .*owns the fetch_class setting and keeps it. Crash recovery/]
          expect([events("their_fetch").size, metrics["oxide_fetch_active"]]).to eq [1, 0]
        end
      end

      it "keep scheduled_enq" do
        worker = worker_with("config.on(:startup) { config[:scheduled_enq] = StandIns::Enq }", first:)
        expect(worker.log.lines.grep(/WARN/)).to match [/StandIns::Enq owns the scheduled_enq setting/]
        expect(metrics).to include("oxide_fetch_active" => 1).and(satisfy { !_1.key?("scheduler_poll_age_seconds") })
      end

      it "throttle through the reliable fetch, and a throttled job is neither lost nor doubled by a kill" do
        throttling = real_gem?("sidekiq/throttled") ? "#{plugin("throttled")}throttle_until_the_gate_opens" : "StandIns.throttling"
        push("Quick", "limited")
        push("Quick", "free")
        worker = worker_with(throttling, first:, lease: 1)
        await_events("throttled", 50)
        await_events("done")
        expect([ids, worker.log]).to match [["free"], /reliable fetch/]
        worker.kill
        open_gate
        worker_with(throttling, first:, lease: 1)
        eventually { ids.include?("limited") && jobs_in_working_sets.zero? }
        expect([ids.count("limited"), queued]).to eq [1, []]
      end
    end
  end

  it "rest a throttled queue for its cooldown, and serve the others meanwhile" do
    push("Quick", "limited", queue: "slow")
    worker_with("StandIns.throttling(cooldown: StandIns::Cooldown.new)", "-c", 1, "-q", "slow", "-q", "default")
    await_events("throttled")
    push_many("Quick", 1..20)
    await_events("done", 20)
    eventually { queued_ids("slow") == %w[limited] }
    # The job can be fetched once more before the cooldown reaches the core.
    expect(events("throttled").size).to be <= 2
    open_gate
    await_events("done", 21)
    expect(ids("admitted").tally).to eq("queue:default" => 20, "queue:slow" => 1)
  end

  it "get a capsule that they add at startup served" do
    push("Quick", queue: "alive")
    worker_with('config.on(:startup) { config.capsule("alive") { _1.queues = %w[alive] } }')
    await_events("done")
  end

  it "work with the real sentry-sidekiq, which also hears of a burial" do
    push("Failing")
    push_raw("null")
    start_worker("-c", 1, setup: <<~RUBY)
      require "sentry-sidekiq"
      class Memory < Sentry::Transport; def send_event(event) = note("sentry", event.exception.values.last.type); end
      Sentry.init { _1.dsn = "http://key@127.0.0.1:#{port}/1"; _1.transport.transport_class = Memory; _1.background_worker_threads = 0 }
    RUBY
    expect(await_events("sentry", 2).map { _1["id"] }).to eq %w[RuntimeError Sidekiq::Oxide::BadPayload]
  end

  describe "like activejob-uniqueness" do
    let(:setup) { plugin("active_job_uniqueness") }

    def locks = redis.call("KEYS", "lock:*")

    def crash_while_running
      script("UniqueActiveJob.perform_later(1).job_id", setup:)
      start_worker(setup:, lease: 1).tap { await_events("start") }.kill
    end

    it "have an expired job's lock freed, unless it is meant to outlast the job" do
      script("UniqueActiveJob.sidekiq_options expires_in: 0.001; UniqueActiveJob.perform_later(1); UniqueForAWhile.perform_later(2).job_id", setup:)
      start_worker(setup:, metrics_port: port)
      eventually { metrics.select { |name, _| name.start_with?("oxide_jobs_expired") }.values.sum == 2 }
      expect([locks, ids("start")]).to eq [%w[lock:2], []]
    end

    it "run a recovered job in spite of the lock that it left" do
      crash_while_running
      open_gate
      start_worker(setup:, lease: 1)
      eventually { locks.empty? }
      expect([ids, ids("dropped")]).to eq [[1], []]
    end

    it "do not give a twin's lock to a recovered job" do
      crash_while_running
      redis.call("SET", "lock:1:running", "twin")
      start_worker(setup:, lease: 1)
      await_events("dropped")
      expect([ids("start"), redis.call("GET", "lock:1:running")]).to eq [[1], "twin"]
    end

    it "have a buried job's locks freed, but not a twin's running lock" do
      script("UniqueActiveJob.sidekiq_options rerun: false; [1, 2].each { UniqueActiveJob.perform_later(_1) }", setup:)
      start_worker(setup:, lease: 1).tap { await_events("start", 2) }.kill
      redis.call("MSET", "lock:1", "pushed", "lock:2:running", "twin")
      start_worker(setup:, lease: 1)
      await_events("error", 2)
      expect([locks, entries("dead").size]).to eq [%w[lock:2:running], 2]
    end
  end

  describe "like Rails' continuations" do
    let(:setup) { fixture("stand_ins/continuation") }

    def after_deadline(job) = eventually { Time.now.to_f > job["oxide_expires_at"] }

    it "go on past their deadline once started, count as interrupted, and tell their waiter only at the end" do
      worker = start_worker(setup:, metrics_port: port)
      waiter = start_script("Sidekiq::Oxide::JobWaiter.track { Continuing.perform_later }.result(50).succeeded.size.tap { note('told') }", setup:)
      await_events("step")
      worker.signal("TSTP")
      await_events("quiet")
      open_gate
      eventually { job_metric("jobs_interrupted_total", "Continuing") == 1 }
      expect(job_metric("jobs_failed_total", "Continuing")).to eq 0
      after_deadline(queued.first)
      expect(events("told")).to be_empty
      start_worker(setup:)
      expect([finish(waiter), ids("step")]).to eq [1, %w[first second]]
    end

    it "go on past their deadline after a crash, which saved no progress" do
      worker = start_worker(setup:, lease: 1)
      script("Continuing.perform_later.job_id", setup:)
      await_events("step")
      worker.kill
      after_deadline(JSON.parse(redis.call("HVALS", own_keys.grep(/:working:/).first).grep(/Continuing/).first))
      open_gate
      start_worker(setup:, lease: 1)
      expect(await_events("step", 3).map { _1["id"] }).to eq %w[first first second]
    end
  end

  it "like AppSignal have a transaction completed, with no error, for a job that is unreported, waits or is cancelled" do
    push("Failing", "quiet", report_after: "retries")
    push("Refused", "waiting")
    jid = push("Gated", "cancelled")
    push("Quick", "next")
    push("Failing", "loud")
    start_worker("-c", 1, setup: <<~RUBY)
      #{fixture("stand_ins/appsignal")}
      Sidekiq::Oxide::Limiter.configure { _1.backoff = ->(*) { 3600 } }
      class Refused < Quick; def perform(*) = raise(Sidekiq::Oxide::Limiter::OverLimit); end
    RUBY
    eventually { ids("start").include?("cancelled") }
    script("Sidekiq::Oxide.cancel('#{jid}')")
    eventually { ids("transaction").last&.include?("loud") }
    expect(ids("transaction")).to eq [%w[quiet], %w[waiting], %w[cancelled], %w[next], %w[loud boom]]
    expect(ids("counted_as_failed")).to eq %w[quiet cancelled loud]
  end

  describe "like sidekiq-batch" do
    let(:setup) { plugin("sidekiq_batch") }

    before { redis.call("HSET", "BID-b", "pending", 2) }

    def crash_at(point) = launch(setup:, lease: 1, env: { "DIE_AT" => point }).wait

    def pending_after_repeat
      start_worker(setup:, lease: 1)
      await_events("start", 2)
      eventually { jobs_in_working_sets.zero? }
      redis.call("HGET", "BID-b", "pending")
    end

    %w[before_count in_count after_count].each do |point|
      it "count a job once if its process dies #{point.tr("_", " the ")}" do
        open_gate
        push("Gated", 1, bid: "b")
        crash_at(point)
        expect(pending_after_repeat).to eq "1"
      end
    end

    it "count a job once that was done before the batch listed it" do
      open_gate
      jid = push("Gated", 1, bid: "b")
      crash_at("after_count")
      redis.call("SADD", "BID-b-jids", jid)
      expect(pending_after_repeat).to eq "1"
    end

    it "count no failure for the repeat of a job that has succeeded" do
      mended = open_gate("mended")
      push("Failing", bid: "b")
      crash_at("after_count")
      File.delete(mended)
      expect([pending_after_repeat, entries("retry").size, ids("batch_failure")]).to eq ["1", 1, []]
    end

    it "count an expired job as failed" do
      jid = push("Quick", 1, bid: "b", expires_in: 1, oxide_expires_at: 1)
      start_worker(setup:)
      expect([await_events("batch_failure").map { _1["id"] }, redis.call("HGET", "BID-b", "pending")]).to eq [[jid], "2"]
    end

    it "count a buried job as failed" do
      jid = push("Killer", 1, bid: "b", rerun: false)
      launch(setup:, lease: 1).wait
      start_worker(setup:, lease: 1)
      expect(await_events("batch_failure").map { _1["id"] }).to eq [jid]
    end

    it "count a cancelled job as failed, once, whether it ran, had failed, was queued or came later" do
      jids = [push("Gated", 1, bid: "b"), push("Failing", 2, bid: "b"), push("Quick", 3, bid: "b", queue: "unserved"), "later"]
      worker = start_worker(setup:)
      eventually { ids("start").include?(1) && entries("retry").any? }
      script("#{jids}.each { Sidekiq::Oxide.cancel(_1) }", setup:)
      push("Quick", 4, bid: "b", jid: "later")
      await_events("batch_failure", 4)
      worker.stop
      expect(ids("batch_failure")).to match_array jids
    end

    it "count a cancelled job as failed that then runs into the shutdown deadline" do
      jid = push("Deaf", 1, bid: "b")
      worker = start_worker("-t", 1, setup: setup + <<~RUBY)
        class Deaf < Gated
          def perform(*)
            super
          rescue Sidekiq::Oxide::Interruption
            Process.kill("TERM", Process.pid)
            await_gate
          end
        end
      RUBY
      await_events("start")
      script("Sidekiq::Oxide.cancel('#{jid}')")
      expect([worker.wait.success?, queued, ids("batch_failure")]).to eq [true, [], [jid]]
    end
  end

  it "like sidekiq-unique-jobs reap no lock of a job that awaits recovery, and then run the job" do
    setup = fixture("stand_ins/unique_jobs")
    redis.call("SADD", "digests", "job")
    push("Gated", 1, lock_digest: "job")
    start_worker(setup:, lease: 1).tap { await_events("start") }.kill
    redis.call("SADD", "digests", "orphan")
    start_worker(setup:, lease: 1)
    expect(redis.call("SMEMBERS", "digests")).to eq %w[job:RUN]
    open_gate
    eventually { redis.call("SCARD", "digests").zero? }
    expect([ids, events("dropped")]).to eq [[1], []]
  end

  it "like sidekiq-unique-jobs have the lock of a cancelled or discarded job freed, unless it is meant to outlast the job" do
    setup = fixture("stand_ins/unique_jobs")
    redis.call("SADD", "digests", "cancelled", "discarded", "outlasting")
    jids = [push("Quick", lock_digest: "cancelled"), push("Quick", lock_digest: "outlasting", lock: "until_expired")]
    redis.call("ZADD", "retry", Time.now.to_f + 3600, payload("Failing", lock_digest: "discarded", error_class: "RuntimeError"))
    script("#{jids}.each { Sidekiq::Oxide.cancel(_1) }", setup:)
    expect(command("discard", "--all", "--yes", "-r", write("app.rb", fixture("jobs") + setup)).wait).to be_success
    expect(redis.call("SMEMBERS", "digests")).to eq %w[outlasting]
  end

  describe "with a cron poller of their own" do
    it "get a heartbeat that climbs without Redis, and a restart" do
      worker = worker_with("StandIns.cron_poller")
      await_events("tick")
      open_gate("die")
      eventually { metrics['oxide_thread_restarts_total{thread="cron"}'] == 1 }
      await_events("tick", events("tick").size + 1)
      redis.kill
      eventually { metrics["cron_poll_age_seconds"] > 2 }
      redis.start
      eventually { metrics["cron_poll_age_seconds"] < 1 }
      worker.signal("TSTP")
      eventually { !metrics.key?("cron_poll_age_seconds") }
    end

    it "may not share a file with ours" do
      setup = "require #{File.join(Sandbox::ROOT, "spec/fixtures/stand_ins").inspect}; StandIns.cron_poller"
      expect(failed_boot(setup:, cron_file: write("schedule.yml", ""))).to include "is also sidekiq-cron's schedule"
    end
  end
end
