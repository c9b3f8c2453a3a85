# frozen_string_literal: true

RSpec.describe "The patches" do
  def on_each_side(job, event, setup = "")
    [false, true].map do |oxide|
      worker = start_worker("-c", 1, oxide:, setup: fixture("alias_chains") + setup)
      push(job)
      eventually { events(event).find { _1["pid"] == worker.pid } }["id"].tap { worker.stop }
    end
  end

  # Ruby looks a constant up in a class's ancestors before the top level, where an app has its own `Mailer`.
  it "hide none of the app's constants from its jobs" do
    setup = <<~RUBY
      #{fixture("active_jobs")}
      class ActiveSecret < ActiveJob::Base; sidekiq_options encrypt: true, unique_for: 60; def perform(_) = note("done"); end
      class Secret < Quick; sidekiq_options encrypt: true; sidekiq_limit concurrency: 1; end
      class Mailer; include ActiveSupport::Rescuable; ActiveSupport.run_load_hooks(:action_mailer, self); end
      class Looking < Quick
        def perform
          ours = [ActiveSecret, Secret, Counting, Mailer, Thread].flat_map { _1.ancestors + _1.singleton_class.ancestors }
          note("mixins", ours.select { _1.name&.include?("Oxide") }.to_h { [_1.name, _1.constants(false)] })
        end
      end
    RUBY
    start_worker(setup: "#{setup}config.on(:startup) { [ActiveSecret.perform_later(1), Secret.perform_async(1)] }", encryption_keys: "1:#{"ab" * 32}")
    await_events("done", 2)
    push("Looking")
    mixins = await_events("mixins").first["id"]
    expect([mixins.size, mixins.reject { _2.empty? }]).to match [be > 8, {}]
  end

  it "let a later alias chain run, as on stock" do
    stock, ours = on_each_side("ChainingAliases", "chained")
    expect(ours).to eq(stock).and have_attributes(size: 8)
    expect([entries("retry").size, events("error").size, entries("dead")]).to eq [2, 2, []]
  end

  it "let a later alias chain run in other gems' classes, and around class methods" do
    setup = <<~RUBY
      %w[active_support/all active_job concurrent sidekiq/api].each { require _1 }
      ENV["SIDEKIQ_OXIDE_ENCRYPTION_KEYS"] = "1:#{"a" * 64}"
    RUBY
    stock, ours = on_each_side("ChainingOtherAliases", "chained", setup)
    expect(ours).to eq(stock).and have_attributes(size: 6)
  end

  it "leave what perform_inline returns in a worker, whatever the middleware returns" do
    expect(on_each_side("RunningInline", "inline", "config.server_middleware.add(ForgetfulMiddleware)")).to eq [true, true]
  end

  it "leave a retry that is due at no finite time" do
    [false, true].each.with_index(1) do |oxide, count|
      worker = start_worker(oxide:, setup: "Failing.sidekiq_retry_in { 10**400 }")
      push("Failing", 1)
      await_events("error", count)
      worker.stop
    end
    expect(redis.call("ZRANGE", "retry", 0, -1, "WITHSCORES").map(&:last)).to eq [Float::INFINITY] * 2
  end
end
