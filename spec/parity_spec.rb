# frozen_string_literal: true

{ "stock Sidekiq" => false, "sidekiq-oxide" => true }.each do |name, oxide|
  RSpec.describe "The same scenarios on #{name}" do
    define_method(:worker) { |*arguments, **options| start_worker(*arguments, oxide:, **options) }

    it "passes on whatever arguments Ruby can parse, byte for byte" do
      cases = { %([#{2**80},1.0,1e400,-0.0]) => [2**80, 1.0, Float::INFINITY, -0.0], %(["a\xFFb"]) => ["a\xFFb"],
                '["\u0000\u00e9"]' => ["\0é"], '"x"' => ["x"], '{"a":1}' => [["a", 1]], "null" => [],
                '[1],"args":[2]' => [2], %(["#{"x" * 5_000_000}"]) => ["x" * 5_000_000] }
      cases.each_key { |args| push_raw(%({"class":"Inspecting","args":#{args}})) }
      worker("-c", 1)

      received = await_events("done", cases.size).map { Marshal.load(_1["id"].unpack1("m0")) } # rubocop:disable Security/MarshalLoad
      expect(received.map { Marshal.dump(_1).size > 1000 ? _1 : _1.inspect }).to eq(cases.values.map { Marshal.dump(_1).size > 1000 ? _1 : _1.inspect })
    end

    it "runs two identical payloads twice" do
      push_raw(*[payload("Quick", 1)] * 2)
      worker
      await_events("done", 2)
      expect(ids).to eq [1, 1]
    end

    it "empties strict queues in turn, each in its order" do
      push_many("Quick", 300...600, queue: "low")
      push_many("Quick", 0...300, queue: "high")
      worker("-c", 1, "-q", "high", "-q", "low")
      await_events("done", 600)
      expect(ids).to eq (0...600).to_a
    end

    { "20:1" => [[20, 1], 0.91..0.99], "1:1:1" => [[1, 1, 1], 0.25..0.42] }.each do |ratio, (weights, share)|
      it "shares each 1,000 jobs by the weights #{ratio}, set after the gem is loaded" do
        weights.each_index { |index| push_many("Quick", [index] * 2000, queue: "q#{index}") }
        worker("-c", 2, setup: "config.queues = #{weights.each_with_index.map { |weight, index| "q#{index},#{weight}" }}")
        await_events("done", 2000)
        expect(ids.first(2000).each_slice(1000).map { _1.count(0) / 1000.0 }).to all(be_between(*share.minmax))
      end
    end

    it "keeps a capsule to its queues and its concurrency" do
      3.times { push("Gated", _1, queue: "single") }
      worker(setup: 'config.capsule("single") { _1.concurrency = 1; _1.queues = %w[single] }')
      await_events("start")
      push("Quick", "other")
      await_events("done")
      expect(ids("start")).to eq [0]
      expect(queued_ids("single")).to eq [1, 2]
    end

    it "retries, buries and discards, and tells the handlers" do
      retried = push("Failing")
      buried = push("Failing", retry: 0)
      discarded = push("Failing", retry: false)
      unknown = push("Missing")
      push_raw("not json")
      worker("-c", 1)

      expect(await_events("error", 5).map { _1["id"] }).to eq %w[RuntimeError RuntimeError RuntimeError NameError JSON::ParserError]
      expect(ids("death")).to eq [buried, discarded]
      expect(entries("retry").to_h { _1.values_at("jid", "retry_count") }).to eq(retried => 0, unknown => 0)
      expect(eventually { redis.call("ZRANGE", "dead", 0, -1).then { _1 if _1.size == 2 } }).to match [include(buried), "not json"]
    end

    it "runs the app's middleware in its order" do
      push("Quick", "job")
      worker(setup: <<~RUBY)
        around = ->(name) { Class.new { define_method(:call) { |*, &job| note("done", name); job.call; note("done", name) } } }
        config.server_middleware { _1.add(around["b"]); _1.add(around["c"]); _1.prepend(around["a"]) }
      RUBY
      await_events("done", 7)
      expect(ids).to eq %w[a b c job c b a]
    end

    it "finishes its jobs on TSTP, and takes no more" do
      push("Gated", 1)
      process = worker("-c", 1)
      await_events("start")
      process.signal("TSTP")
      await_events("quiet")
      push("Quick", 2)
      open_gate
      await_events("done")
      expect(process.stop).to be_success
      expect([ids, queued_ids]).to eq [[1], [2]]
    end

    it "requeues an unfinished job once on TERM, ahead of the others, though its ensure raises" do
      push("Stubborn", 0)
      push_many("Quick", 1..5)
      process = worker("-c", 1, "-t", 1, setup: 'class Stubborn < Gated; def perform(*) = begin super; ensure raise "ensure" end; end')
      await_events("start")
      expect(process.stop).to be_success
      expect([queued_ids, entries("retry"), own_keys]).to eq [(0..5).to_a, [], []]
    end

    it "interrupts an iterable job at shutdown, and resumes it" do
      push("Counting")
      first = worker
      await_events("iteration")
      first.signal("TERM")
      await_events("quiet")
      open_gate
      first.wait
      expect(queued.size).to eq 1
      worker
      eventually { ids("iteration").include?(3) }
      expect(ids("iteration").uniq).to eq [1, 2, 3]
    end

    it "runs embedded, and installs no signal handler" do
      push("Quick", 1)
      handlers = script(<<~RUBY, oxide:)
        instance = Sidekiq.configure_embed { _1.queues = %w[default] }
        instance.run
        sleep 0.01 until File.read("events").include?("done")
        instance.stop
        [trap("TERM", "DEFAULT"), trap("TSTP", "DEFAULT")]
      RUBY
      expect([ids, own_keys, handlers]).to eq [[1], [], %w[DEFAULT SYSTEM_DEFAULT]]
    end

    it "feeds the Web UI's Dashboard, Busy and Metrics pages" do
      push_many("Quick", 1..50)
      push("Failing")
      push("Failing", wrapped: "Quick")
      jid = push("Gated", 0)
      worker("-c", 1, setup: <<~RUBY)
        class Gated; prepend(Module.new { def perform(*) = (Sidekiq::CLI.instance.launcher.heartbeat; super) }); end
      RUBY
      await_events("start", 3)

      expect(script(<<~RUBY, oxide: false)).to eq [[52, 2], [["default", jid, true]], { "Quick" => [51, 1], "Failing" => [1, 1] }, 50]
        require "sidekiq/api"
        require "sidekiq/metrics/query"
        stats = Sidekiq::Stats.new
        busy = Sidekiq::WorkSet.new.map { |_, _, work| [work.queue, work.job.jid, Time.now - work.run_at < 60] }
        totals = Sidekiq::Metrics::Query.new.top_jobs(minutes: 5).job_results.transform_values { _1.totals.values_at("p", "f") }
        timed = Sidekiq::Metrics::Query.new.for_job("Quick", minutes: 5).job_results["Quick"].hist.values.flatten.sum
        [[stats.processed, stats.failed], busy, totals, timed]
      RUBY
    end
  end
end
