# frozen_string_literal: true

RSpec.describe "max_concurrency" do
  supported = Gem::Version.new(RUBY_VERSION) >= Gem::Version.new("3.3.1")

  let(:jobs) { fixture("sized_jobs") }
  let(:database) { <<~RUBY }
    require "active_record"
    ActiveRecord::Base.establish_connection(adapter: "sqlite3", database: ":memory:", pool: 6, checkout_timeout: 0.1)
  RUBY

  def worker(*, setup: "", **) = start_worker("-c", 3, *, setup: jobs + setup, max_concurrency: 20, metrics_port: port, lease: 2, **)

  # Waits until this bounds the capsule, and returns its size.
  def size_under(bound, capsule = "default")
    await_metrics { _1[%(oxide_capsule_bound{capsule="#{capsule}",bound="#{bound}"})] }[%(oxide_capsule_threads{capsule="#{capsule}"})]
  end

  it "is off on a Ruby without GVL hooks, and boot says so", unless: supported do
    push("Quick")
    expect(worker.log).to include("no max_concurrency (it needs Ruby 3.3.1's GVL hooks)")
    eventually { job_metric("jobs_success_total", "Quick") == 1 }
  end

  context "on a Ruby with GVL hooks", if: supported do
    it "grows while jobs wait, shrinks while they compute, shows that, keeps its threads to grow again, and leaves a capsule of one alone" do
      setup = <<~RUBY
        config.capsule("serial") { _1.concurrency = 1; _1.queues = %w[serial] }
        Sidekiq::Launcher.send(:remove_const, :BEAT_PAUSE) if defined?(Sidekiq::Launcher)
        Sidekiq::Launcher::BEAT_PAUSE = 0.2
      RUBY
      push_many("WaitingToFail", 1..30)
      push_many("Waiting", 31..33, queue: "serial")
      process = worker(setup:)
      expect(process.log).to include("threads that follow the work (up to 20)")
      await_events("start", 21)
      expect([size_under("max_concurrency"), ids("start").sort]).to eq [20, [*1..20, 31]]
      expect(metrics.filter_map { |name, value| value if name.match?(/capsule_(threads|bound).*serial/) }).to eq [1]
      eventually { command("status").tap(&:wait).log.match?(/^Threads\n.*\n.* default +20 +20 +max_concurrency\n\n/) }
      expect(script(<<~RUBY, setup: "require 'sidekiq/api'")).to eq [21, 4]
        sleep 0.05 until Sidekiq::ProcessSet.new.first&.labels == ["default: 20 threads (max_concurrency)"] && Sidekiq::ProcessSet.new.total_concurrency > 20
        [Sidekiq::ProcessSet.new.total_concurrency, Sidekiq::ProcessSet.new.first["configured_concurrency"]]
      RUBY

      push_many("Computing", 1..5000)
      open_gate
      eventually(60) { size_under("cpu") <= 3 }
      await_events("done", 33)

      redis.call("DEL", "queue:default")
      push("AwaitingParking", 15)
      await_events("parked", 1, 90)
      push_many("CountingThreads", 1..20)
      expect(await_events("threads", 20, 60).map { _1["id"] }).to all(eq(20))
      open_gate("second gate")
      process.signal("TERM")
      expect(process.wait).to be_success
      expect([ids.sort, entries("retry").size, jobs_in_working_sets]).to eq [[*1..33], 30, 0]
    end

    it "lets a short job past long ones, in a forked worker" do
      push_many("Computing", 1..5000)
      launch("-c", 6, "-t", 1, setup: jobs, max_concurrency: 20, max_memory: 4000, metrics_port: port)
      await_events("boot")
      eventually(60) { size_under("cpu") == 2 }
      redis.call("DEL", "queue:default")
      push_many("ComputingOn", 1..2)
      await_events("start", 2)
      push("Quick")
      eventually(60) { job_metric("jobs_success_total", "Quick") == 1 }
    end

    it "stops growing where jobs pin every database connection, or wait for child processes", :linux do
      push_many("Pinning", 1..20)
      push_many("WaitingForChild", 21..40, queue: "shell")
      worker(setup: "#{database}config.capsule('shell') { _1.concurrency = 2; _1.queues = %w[shell] }")
      eventually { (ids("start") & [*1..20]).size == 6 && size_under("pool") }
      size_under("subprocesses", "shell")
      expect([queued.size, queued("shell").size, job_errors]).to match [be_positive, be_positive, []]
    end

    it "takes a database connection back after its job, in an app that has no Rails to do that" do
      push_many("PinningLate", 1..20)
      worker(setup: database)
      await_events("start", 20)
      open_gate
      await_events("pinned", 20)
      expect(job_errors).to be_empty
    end

    it "has jobs that all ask a pool at once wait past its timeout, and shuts down meanwhile" do
      push_many("LateToPool", 1..20)
      process = worker("-t", 1, setup: <<~RUBY)
        #{database}
        config.redis = { pool_timeout: 0.1 }
        TracePoint.trace(:raise) { note("timeout", _1.raised_exception.class.name) if _1.raised_exception.class.name.match?(/TimeoutError/) && Thread.current[:sidekiq_capsule] }
      RUBY
      await_events("start", 20)
      open_gate
      eventually { ids("timeout").tally.then { |counts| counts.size == 2 && counts.values.min > 30 } }
      size_under("pool")
      process.signal("TERM")
      expect(process.wait).to be_success
      expect([job_errors, queued_ids.sort]).to eq [[], [*1..20]]
    end
  end
end
