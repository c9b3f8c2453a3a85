# frozen_string_literal: true

RSpec.describe "Poison pills" do
  # Starts one worker after another, as a supervisor would.
  def supervise(*, **)
    worker = nil
    eventually(90) do
      worker = launch(*, lease: 1, metrics_port: port, **) unless worker&.alive?
      yield
    end
    worker
  end

  it "buries the one job that kills its process, and none that shared its crashes" do
    setup = "class Slow < Quick; def perform(*) = (sleep 0.2; super); end"
    push_many("Slow", 1..4)
    jid = push("Killer", 0)
    push_many("Slow", 5..30)
    supervise("-c", 10, setup:, max_recoveries: 2) { ids.uniq.size == 30 && job_errors.any? }

    expect(ids("start")).to eq [0, 0, 0]
    expect(entries("dead")).to match [include("jid" => jid, "class" => "Killer", "error_class" => "Sidekiq::Oxide::PoisonPill",
                                              "error_message" => /interrupted by the death of its process 3 times/)]
    expect([ids("death"), job_errors]).to eq [[jid], ["Sidekiq::Oxide::PoisonPill"]]
    eventually { metrics["oxide_pills_total"] == 1 && jobs_in_working_sets.zero? }
  end

  it "honours dead: false" do
    jid = push("Killer", 0, dead: false)
    supervise(max_recoveries: 1) { job_errors.any? }.stop
    expect([ids("start").size, ids("death"), job_errors.size]).to eq [2, [jid], 1]
    expect([entries("dead"), queued, own_keys.grep_v(/incidents|backlog|seat/)]).to all(be_empty)
  end

  it "gives no strike for a deploy" do
    push("Gated", 1)
    3.times do |round|
      worker = start_worker("-t", 1, max_recoveries: 1)
      await_events("start", round + 1)
      worker.stop
    end
    expect([queued_ids, own_keys]).to eq [[1], []]
  end

  it "buries a payload that kills the process as it is parsed, without parsing it again, and keeps its bytes" do
    key = "oxide:v1:waiter:#{SecureRandom.uuid}"
    push_raw(deadly = payload("Quick", "deadly", "é\"/" * 10_000, jid: "parsed", oxide_waiter: ["parsed", key]))
    supervise(max_recoveries: 2, setup: "#{fixture("endings")}Sidekiq.singleton_class.prepend(KillingParser)") { job_errors.any? }.stop

    expect([events("parse").size, ids("death"), redis.call("LRANGE", key, 0, -1)]).to eq [3, ["parsed"], ["f:parsed"]]
    expect(entries("dead")).to match [include("class" => "Sidekiq::Oxide::RawPayload", "jid" => "parsed", "args" => start_with(deadly, "default"))]
    script("Sidekiq::DeadSet.new.retry_all")
    start_worker
    expect(await_events("done").first).to include("jid" => "parsed")
  end

  it "fetches a struck job without its payload, so that a crash while reading it counts" do
    proxy = own(FaultProxy.new(redis.port))
    push_struck(1, "Quick", "needle")
    proxy.stall_at("needle")
    start_worker(env: { "REDIS_URL" => proxy.url })
    eventually { proxy.stalled? }
    expect(redis.call("HKEYS", own_keys.grep(/working/).first)).to include(/\Astarted:/)
  end

  describe "with innocent long jobs on their last attempt" do
    it "runs those one at a time, while other jobs start" do
      %w[first second].each { push_struck(3, "Gated", _1, _1) }
      start_worker(metrics_port: port)
      eventually { metrics["oxide_held_jobs"] == 1 }
      push("Quick", "fresh")
      await_events("done")
      expect(await_events("start").map { _1["id"] }).to eq %w[first]
      %w[first second].each { open_gate(_1) }
      expect(await_events("done", 3).map { _1["id"] }).to eq %w[fresh first second]
    end

    { "a job without strikes" => 0, "a job with one strike" => 1 }.each do |other, strikes|
      it "runs one beside #{other} that never ends, and that job beside one" do
        push_struck(strikes, "Gated", "endless")
        start_worker(lease: 1)
        await_events("start")
        push_struck(3, "Gated", "last")
        await_events("start", 2)
        push_struck(strikes, "Quick", "short")
        await_events("done")
        expect([ids("start"), ids]).to eq [%w[endless last], %w[short]]
      end
    end

    it "lets one wait for the jobs that it pushes" do
      push_struck(3, "Parent")
      start_worker(setup: <<~RUBY)
        class Parent < Quick
          def perform = note("result", Sidekiq::Oxide::JobWaiter.track { Quick.perform_async }.result(60).complete?)
        end
      RUBY
      expect(await_events("result").first["id"]).to be true
    end

    it "strikes only the one that had started, at the next crash" do
      jids = %w[first second].map { push_struck(3, "Gated", _1) }
      start_worker(lease: 1).tap { await_events("start") }.kill
      open_gate
      start_worker(lease: 1)
      eventually { ids.any? && entries("dead").any? }
      expect([ids, entries("dead").map { _1["jid"] }]).to eq [%w[second], jids.first(1)]
    end
  end
end
