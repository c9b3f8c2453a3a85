# frozen_string_literal: true

# Each real plugin beside each feature of spec/fixtures/plugin_features.rb. A stand-in would prove nothing here.
RSpec.describe "Our features beside the real" do
  let(:env) { { "SIDEKIQ_OXIDE_ENCRYPTION_KEYS" => "1:#{"11" * 32}", "SIDEKIQ_OXIDE_RELIABLE_PUSH" => "true" } }

  ran = %w[Plain InBatch Tracked Due Resumed Unique Encrypted Limited Fair Refused Recovered]
  groups = { ran:, dead: %w[Buried], timed_out: %w[TimedOut], stopped: %w[Expired CancelledRunning CancelledHeld],
             deleted: %w[DeletedHeld ClearedHeld] }
  # What the plugin says of a job afterwards. It hears of a deleted one only as much as on stock.
  states = {
    "unique_jobs" => Hash.new(0), "throttled" => Hash.new(0), "acts_as_tenant" => {}, "job_iteration" => {},
    # Its patch of Sidekiq does not know the name that Sidekiq 8 gives an Active Job.
    "active_job_uniqueness" => Hash.new(0).update(Sidekiq::MAJOR >= 8 ? { deleted: 1, timed_out: 1 } : {}),
    "sidekiq_batch" => { ran: %w[complete success], dead: %w[complete], timed_out: %w[complete], stopped: %w[complete], deleted: [] },
    "sidekiq_status" => { ran: "complete", dead: "failed", timed_out: "failed", stopped: "stopped", deleted: "queued" }
  }

  states.to_a.product(RealGems::ORDERS).each do |(name, state), order|
    it "#{RealGems::FEATURES[name]}, loaded #{order} the gem, run each job once and leave the plugin right" do
      needs_gem(RealGems::FEATURES[name])
      options = { oxide: false, env:, setup: in_order(order, plugin(name)) + fixture("plugin_features") }
      expected = groups.flat_map { |group, names| names.map { [_1, state[group]] } }.to_h
      client = start_script(<<~RUBY, **options)
        jids, tracker = push_features
        note("pushed")
        await_gate("held")
        %w[CancelledRunning CancelledHeld].each { Sidekiq::Oxide.cancel(jids[_1]) }
        Sidekiq::Queue.new.find_job(jids["DeletedHeld"]).delete
        Sidekiq::Queue.new("cleared").clear
        Sidekiq::Oxide.resume_class("Resumed")
        note("tracked", tracker.result(30).succeeded.size)
        until gate_open?("seen")
          note("states", FEATURES.to_h { [_1.name, _1.state(jids[_1.name])] })
          sleep 0.1
        end
      RUBY
      await_events("pushed")
      expect(secrets_in_redis).to eq []
      worker = -> { start_worker("-c", 8, "-q", "default", "-q", "cleared", lease: 1, **options) }
      first = worker.call
      eventually { redis.call("SCARD", "oxide:v1:held-lists") == 4 && (%w[CancelledRunning Buried Recovered Refused] - ids("start")).empty? }
      open_gate("held")
      eventually { ids.size >= ran.size - 2 && entries("dead").any? && events("states").any? && queued.empty? && jobs_in_working_sets == 2 }
      expect(ids("states").map { _1["Refused"] }).not_to include("retrying", "failed", %w[complete])
      first.kill
      open_gate
      worker.call
      eventually { ids.size >= ran.size && entries("dead").size == 2 && events("batch_success").any? && queued.empty? && jobs_in_working_sets.zero? }
      seen = events("states").size
      expect(await_events("states", seen + 10).last["id"].to_a - expected.to_a).to eq []
      expect([ids, ids("tracked"), events("dropped"), entries("retry")]).to match [match_array(ran), [1], [], []]
      tenant = (7 if name == "acts_as_tenant")
      expect(events("done")).to all include("opened" => true, "tenant" => tenant)
      expect(events("key")).to be_any.and all include("tenant" => tenant)
      open_gate("seen")
      finish(client)
    end
  end

  def secrets_in_redis = queued.select { _1["encrypt"] && JSON.generate(_1).include?("4242-secret") }
end
