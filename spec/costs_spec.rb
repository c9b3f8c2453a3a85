# frozen_string_literal: true

RSpec.describe "What each class costs" do
  def worker(*, **) = start_worker(*, setup: fixture("costly_jobs"), sample_interval: 0.1, lease: 2, **)

  def await_runs(name, count = 1) = eventually { job_metric("jobs_executed_total", name) == count }

  def objects(name) = job_metric("job_allocated_objects_total", name)

  def megabytes(name) = job_metric("job_memory_growth_bytes_total", name) / (1 << 20)

  def beside_a_sleeper
    push("Sleeping")
    await_events("asleep")
    yield
    push("Waking")
    await_runs("Sleeping")
  end

  describe "allocations" do
    it "are each job's own, with several threads at once" do
      skip "the GVL hooks need Ruby 3.3.1" if Gem::Version.new(RUBY_VERSION) < Gem::Version.new("3.3.1")
      worker("-c", 5, metrics_port: port)
      beside_a_sleeper do
        2.times { { "Small" => 50_000, "Large" => 500_000 }.each { |wrapped, count| push("Allocating", count, wrapped:) } }
        %w[Small Large].each { await_runs(_1, 2) }
      end
      expect(%w[Small Large Sleeping].map { objects(_1) }).to match [be_between(100_000, 102_000), be_between(1_000_000, 1_002_000), be < 1000]
    end

    it "are exact for a job that runs alone, and go by CPU time beside others, on a Ruby without GVL hooks" do
      skip "this Ruby has them" if Gem::Version.new(RUBY_VERSION) >= Gem::Version.new("3.3.1")
      worker("-c", 2, metrics_port: port)
      push("Allocating", 100_000, wrapped: "Alone")
      await_runs("Alone")
      beside_a_sleeper { push("Allocating", 3_000_000).then { eventually { ids.size == 2 } } }
      expect(%w[Alone Allocating Sleeping].map { objects(_1) }).to match [be_between(100_000, 102_000), be_between(2_000_000, 3_010_000), be < 300_000]
    end
  end

  describe "memory growth", if: RUBY_PLATFORM.include?("linux") do
    it "goes to the job that touched the memory, and not to one that ran meanwhile" do
      worker("-c", 2, metrics_port: port)
      beside_a_sleeper { 3.times { push("Leaking", 20) }.then { await_runs("Leaking", 3) } }
      expect([megabytes("Leaking"), megabytes("Sleeping")]).to match [be_within(3).of(60), be < 2]
    end
  end

  describe "in the fleet" do
    def fleet = script("Sidekiq::Oxide.const_get(:Telemetry)::ClassCosts.of_fleet")

    def by_class = fleet["classes"].to_h { [_1["class"], _1] }

    def periods = redis.call("KEYS", "oxide:v1:costs:*")

    def period(ago = 0) = "oxide:v1:costs:#{(redis.call("TIME").first.to_i - ago) / 300 * 300}"

    def stored_runs = periods.sum { |key| redis.call("HVALS", key).sum(&:to_i) }

    it "is summed over workers and queues, once, while they run and as they stop" do
      running = worker("-q", "default")
      stopping = worker("-q", "low", sample_interval: 600)
      %w[default low].each { |queue| [["Allocating", 100_000], ["Failing"], ["Leaking", 10]].each { push(*_1, queue:) } }
      eventually { ids.size == 4 && entries("retry").size == 2 && stored_runs == 3 }
      [stopping, running].each(&:stop)

      expect(fleet).to include("span_seconds" => be_between(3300, 3600), "classes" => satisfy { |all| all == all.sort_by { -_1["seconds"] } })
      expect(by_class).to match("Allocating" => include("runs" => 2, "failures" => 0, "seconds" => be > 0.02, "cpu_seconds" => be > 0,
                                                        "allocations" => be > 10_000),
                                "Failing" => include("runs" => 2, "failures" => 2), "Leaking" => include("memory_growth_bytes" => be > 15 << 20))
      expect(periods.map { redis.call("TTL", _1) }).to all(be_between(3000, 3600))
    end

    it "covers the last hour, and leaves out what it cannot read" do
      redis.call("HSET", period, "Mail", "2 1 3000000 500000 70 4096", "Odd", "text")
      redis.call("HSET", period(3000), "Mail", "1 0 1000000 250000 30 0 9")
      redis.call("HSET", period(3600), "Mail", "5 5 5 5 5 5")
      redis.call("SET", period(900), "text")
      expect(fleet["classes"]).to eq [{ "class" => "Mail", "runs" => 3, "failures" => 1, "seconds" => 4.0, "cpu_seconds" => 0.75,
                                        "allocations" => 100, "memory_growth_bytes" => 4096, "gvl_wait_seconds" => 0.000009 }]
    end

    it "keeps 1,000 classes in a period" do
      [period, period(-300)].each { |key| redis.call("HSET", key, *(1..1000).flat_map { ["Class#{_1}", "0 0 0 0 0 0"] }) }
      %w[Class7 New Newer].each { push("Quick", wrapped: _1) }
      worker
      eventually { stored_runs == 3 }
      expect(by_class.transform_values { _1["runs"] }.select { |_, runs| runs.positive? }).to eq("Class7" => 1, "__overflow__" => 2)
    end

    it "disturbs nothing when Redis refuses it" do
      [period, period(-300)].each { redis.call("SET", _1, "text") }
      push("Quick")
      process = worker(metrics_port: port, lease: 20)
      await_events("done")
      await_leases(0.3, lease: 20)
      expect([metrics["oxide_redis_errors_total"], process.stop, process.log]).to match [0, be_success, satisfy { !_1.include?("ERROR") }]
    end
  end
end
