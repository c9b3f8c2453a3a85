# frozen_string_literal: true

# What no stand-in shows. Each is skipped unless its gem is installed.
RSpec.describe "The real" do
  include WaitListProbes

  def beside(feature, code = "", gem: "require '#{feature}'") = needs_gem(feature) && { oxide: false, setup: in_order(order, gem) + code }

  RealGems::ORDERS.each do |load_order|
    context "when loaded #{load_order} the gem," do
      let(:order) { load_order }

      describe "sidekiq-unique-jobs" do
        let(:options) { beside("sidekiq-unique-jobs", <<~RUBY, gem: plugin("unique_jobs")) }
          class Locked < Gated; sidekiq_options lock: :until_and_while_executing; sidekiq_limit concurrency: 1; end
          class Replacing < Quick; sidekiq_options lock: :until_executed, on_conflict: :replace, lock_args_method: ->(args) { args.first(1) }; end
        RUBY

        def locks = redis.call("ZRANGE", "uniquejobs:digests", 0, -1)

        it "reaps an orphan beside over 1,000 waiting jobs, and not their locks or that of a job that awaits recovery" do
          script("1102.times { Locked.perform_async(_1) }", **options)
          orphan = JSON.parse(redis.call("LPOP", "queue:default"))["lock_digest"]
          start_worker(lease: 1, **options).tap { await_events("start") && await_waiting(1100) }.kill
          # The reaper spares young locks, and those of the jobs that a dead worker's heartbeat still lists.
          kept = locks.each { redis.call("ZADD", "uniquejobs:digests", 1, _1) } - [orphan]
          redis.call("DEL", "processes")
          start_worker(lease: 1, **options)
          expect([kept.size, locks]).to match [1101, match_array(kept)]
          await_events("start", 2)
          expect([ids("start"), events("dropped")]).to eq [[0, 0], []]
        end

        it "replaces a job that is held" do
          script("Sidekiq::Oxide.pause_class('Replacing'); Replacing.perform_async(1, 'old')", **options)
          start_worker(**options)
          eventually { redis.call("EXISTS", "oxide:v1:held-lists") == 1 }
          jid = script("Replacing.perform_async(1, 'new').tap { Sidekiq::Oxide.resume_class('Replacing') }", **options)
          eventually { events("done").any? && locks.empty? && jobs_in_working_sets.zero? }
          expect(events("done").map { _1["jid"] }).to eq [jid]
        end
      end

      it "sidekiq-limit_fetch keeps its fetcher" do
        worker = start_worker(**beside("sidekiq-limit_fetch"))
        push("Quick", 1)
        await_events("done")
        expect(worker.log.lines.grep(/WARN/)).to match [/LimitFetch.* owns the fetch_class setting/]
        expect(script("Sidekiq::Queue.new.then { [_1.size, _1.to_a] }", **beside("sidekiq-limit_fetch"))).to eq [0, []]
      end

      it "sidekiq-cron pushes its jobs, and its poller has a heartbeat" do
        start_worker(metrics_port: port, **beside("sidekiq-cron", <<~RUBY))
          Sidekiq::Cron.configure { _1.cron_poll_interval = 1 }
          Sidekiq::Scheduled::Poller.prepend(Module.new { def initial_wait = nil })
          config.on(:startup) { Sidekiq::Cron::Job.create(name: "tick", cron: "* * * * * *", class: "Quick") }
        RUBY
        await_events("done")
        expect(metrics).to include("cron_poll_age_seconds")
      end

      it "sidekiq-scheduler pushes its jobs" do
        start_worker("-C", write("sidekiq.yml", ":scheduler:\n  :schedule:\n    Quick: { every: 1s }"), **beside("sidekiq-scheduler"))
        await_events("done")
      end

      it "sidekiq_alive has its capsule served" do
        env = { "SIDEKIQ_ALIVE_HOST" => "127.0.0.1", "SIDEKIQ_ALIVE_PORT" => port.to_s, "SIDEKIQ_ALIVE_SERVER" => "webrick" }
        start_worker(env:, **beside("sidekiq_alive", "SidekiqAlive.setup { _1.callback = -> { note('alive') } }"))
        await_events("alive")
      end
    end
  end
end
