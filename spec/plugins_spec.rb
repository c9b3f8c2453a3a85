# frozen_string_literal: true

RSpec.describe "Plugins" do
  def worker_with(code, *, first: false, **)
    plugin = "require #{File.join(Sandbox::ROOT, "spec/fixtures/stand_ins").inspect}\n#{code}\n"
    start_worker(*, oxide: !first, setup: "#{plugin}require 'sidekiq/oxide'", metrics_port: port, **)
  end

  { "before" => true, "after" => false }.each do |order, first|
    context "when loaded #{order} the gem" do
      %w[fetch_class fetch_class_at_startup fetch_class_in_the_manager wrapping_the_last_owner patch_of_basic_fetch].each do |way|
        it "keep the fetch slot that they take by #{way.tr("_", " ")}, and boot says so once" do
          push("Quick")
          worker = worker_with("StandIns.#{way}", first:)
          eventually { job_metric("jobs_success_total", "Quick") == 1 }
          expect(worker.log.lines.grep(/WARN/)).to match [/StandIns::\w+ .*owns the fetch slot and keeps it. Crash recovery/]
          expect([events("their_fetch").size, metrics["oxide_fetch_active"]]).to eq [1, 0]
        end
      end

      it "keep the scheduled_enq slot" do
        worker = worker_with("config.on(:startup) { config[:scheduled_enq] = StandIns::Enq }", first:)
        expect(worker.log.lines.grep(/WARN/)).to match [/StandIns::Enq owns the scheduled_enq slot/]
        expect(metrics).to include("oxide_fetch_active" => 1).and(satisfy { !_1.key?("scheduler_poll_age_seconds") })
      end

      it "throttle through the reliable fetch, and a throttled job is neither lost nor doubled by a kill" do
        push("Quick", "limited")
        push("Quick", "free")
        worker = worker_with("StandIns.throttling", first:, lease: 1)
        await_events("throttled", 50)
        await_events("done")
        expect([ids, worker.log]).to match [["free"], /reliable fetch/]
        worker.kill
        open_gate
        worker_with("StandIns.throttling", first:, lease: 1)
        eventually { ids.include?("limited") && jobs_in_working_sets.zero? }
        expect([ids.count("limited"), queued]).to eq [1, []]
      end
    end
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
