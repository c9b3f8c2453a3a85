# frozen_string_literal: true

RSpec.describe "A secret" do
  let(:env) { { "SIDEKIQ_OXIDE_ENCRYPTION_KEYS" => "1:#{"11" * 32}", "OTEL_TRACES_EXPORTER" => "console", "SIDEKIQ_OXIDE_TRACING" => "true" } }
  let(:setup) { fixture("canaries") }

  def opened(texts) = script("#{texts.inspect}.map { Sidekiq::Oxide.decrypted_message(_1) }", env:)

  it "reaches its job by every way, and no command to Redis, log, span, handler or error tracker" do
    monitor = spawn_child("redis-cli", "-u", redis.url, "monitor").tap { _1.await("OK") }
    worker = start_worker("-v", setup: "#{setup}Sidekiq::Oxide.cron.poll!", env:, log_args: true)
    added = script(<<~RUBY, setup:, env:)
      secret = "canary".upcase + "=4000"
      Canary.perform_async("now", secret)
      Canary.perform_in(0.1, "later", secret)
      Canary.perform_bulk([["bulk", secret], ["bulk", secret].freeze])
      Canary.set(unique_for: 60).perform_async("unique", secret)
      Sidekiq::Client.push("class" => "Canary", "args" => ["by name", secret])
      Sidekiq::Client.push_bulk("class" => "Canary", "args" => [["bulk by name", secret]])
      Sidekiq::ScheduledSet.new.schedule(1, "class" => "Canary", "queue" => "default", "args" => ["by the API", secret])
      ActiveCanary.perform_later("active", secret)
      CanaryWithKey.perform_async("key", secret)
      CanaryWithKey.perform_async("bad key", secret)
      CanaryInOptions.perform_async({ "headers" => { "token" => "Bearer " } }, secret)
      CanaryWithRule.perform_async("built", secret)
      CanaryWithLimiter.perform_async("waited", secret)
      ActiveCanaryWithLimiter.perform_later("active waited", secret)
      CanaryWithHelpers.perform_async(secret)
      CanaryIterable.perform_async(secret)
      CanaryWithBatch.perform_async(secret)
      ActiveCanaryWithState.perform_later(secret)
      %w[frozen detailed quoted caused].each { ActiveCanary.perform_later(_1, secret) }
      Sidekiq::Oxide::Batch.new.on(:complete, CanaryCallback, secret:).jobs { FAILURES.each_key { Canary.perform_async(_1, secret) } }

      cron = Sidekiq::Oxide.cron
      adds = Array.new(2) { cron.add("yearly", "@yearly", Canary, args: ["cron", secret], date_as_argument: true) }
      cron.run("yearly")
      Sidekiq.strict_args!(:warn)
      Canary.perform_async("not JSON", secret.to_sym)
      Sidekiq.strict_args!
      def CanaryWithKey.sidekiq_unique_context(job) = [job["args"], Object.new]
      [-> { Canary.perform_async(1, secret.to_sym) }, -> { Canary.set(tags: 1).perform_async(1, secret) }, -> { Canary.perform_async(1, secret + "\\xff".b) },
       -> { CanaryWithKey.set(unique_for: 60).perform_async(1, secret) }].each do |push|
        note("pushed", push.call)
      rescue StandardError => e
        show("push", e)
      end
      [*adds, cron.added["yearly"]["args"]]
    RUBY
    secret = "CANARY=4000"
    expect([added, events("pushed")]).to eq [[true, false, ["cron", secret]], []]

    ways = ["now", "later", "bulk", "bulk", "unique", "by name", "bulk by name", "active", "key", "waited", "callback", "inner callback",
            "cron", "not JSON", "by the API", "active waited", "helped"]
    expect(await_events("done", ways.size + 1, 60).filter_map { _1.values_at("id", "secret") if _1["secret"] }).to match_array(ways.product([secret]))
    expect(await_events("state").first["id"]).to eq("continuation" => { "completed" => ["a"], "current" => ["b", secret] },
                                                    "cursor_position" => secret, "attributes" => { "token" => secret })
    eventually { entries("retry").any? }
    make_due("retry")
    expect(await_events("cursor").first["id"]).to eq "#{secret} row"
    dead = eventually { entries("dead").then { _1 if _1.size == 16 } }
    real = await_events("real", 18).to_h { _1.values_at("id", "message") }
    expect(real.except("caused", "detailed", "discard_on", { "headers" => { "token" => "Bearer " } }).values).to all(include("CANARY"))
    expect([ids("status").uniq, ids("tenant").uniq]).to eq [[402], ["tenant"]]

    stored = dead.select { _1["class"] == "Canary" }.to_h { [_1["args"].first, _1] }
    expect(stored["built"]).to include("error_class" => "Declined", "error_backtrace" => String)
    expect(opened(stored.values_at("built", "long", "binary").map { _1["error_message"] }))
      .to match ["declined #{secret}", start_with(secret), "#{secret}\uFFFD"]
    groups = JSON.parse(command("failures", "--json").tap(&:wait).log)
    expect(groups.to_json).to include('"error":"RuntimeError","count":4').and include("[encrypted data]")

    worker.stop
    long = worker.log.lines.grep(/"links":/).flat_map { _1.scan(/oxide:encrypted:v1:1:[^"]{2000,}/) }
    expect(opened(long.first(1))).to match [start_with(secret)]
    redis.call("ECHO", "the end")
    monitor.await("the end")
    expect(worker.log).to include("sentry: ", "Rails.error: ", "error handler: ", "death handler: ", "middleware: ", "perform_now: ", "displayed: ",
                                  "Retrying ActiveCanary", "Discarded ActiveCanary", "waiting: ", "a thread that the job started")
    leaks = @resources.grep(Child).flat_map { _1.log.scrub.scan(/.{0,200}CANARY.{0,30}/) }
    expect(leaks).to be_empty
  end

  it "stays out of Rails.error and of a thread's last words with the gem off" do
    script(<<~RUBY, setup:, env:)
      secret = "canary".upcase
      %w[thread handled].each { Canary.perform_async(_1, secret) }
      CanaryWithHelpers.perform_async(secret)
    RUBY
    worker = start_worker(setup:, env:, enabled: false)
    await_events("real", 2)
    await_events("done")
    worker.stop
    expect(worker.log).to include("Rails.error: ", "a thread that the job started")
    expect(worker.log.scan(/.{0,200}CANARY/)).to be_empty
  end

  it "leaves middleware its own timeout, and the modules that tag an error" do
    start_worker(env:, setup: <<~RUBY)
      module Passing; end
      class Slow < Quick; sidekiq_options encrypt: true; def perform(id) = id == 1 ? sleep : raise(IOError.new("no").extend(Passing)); end
      config.server_middleware.add(Class.new do
        def call(_, job, _)
          job["slow"] ? Timeout.timeout(0.5) { yield } : yield
        rescue Timeout::Error, Passing => e
          note("rescued", e.class.name)
        end
      end)
    RUBY
    push("Slow", 1, encrypt: true, slow: true)
    push("Slow", 2, encrypt: true)
    expect(await_events("rescued", 2).map { _1["id"] }).to match_array %w[Timeout::Error IOError]
  end
end
