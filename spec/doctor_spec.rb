# frozen_string_literal: true

RSpec.describe "sidekiq-oxide doctor" do
  before { @redis = start_redis("--appendonly", "yes") }

  # By check, with a "!" after those that can lose a job.
  def findings(setup: "", env: {})
    script("Sidekiq::Oxide.doctor.map(&:to_h)", setup:, env:).to_h { ["#{_1["check"]}#{"!" if _1["loses_jobs"]}", _1["problem"]] }
  end

  def await_heartbeats(count) = eventually { redis.call("SCARD", "processes") == count }

  it "finds nothing in a sound set-up, and exits with 1 only for what can lose a job" do
    start_worker
    await_heartbeats(1)
    expect(command("doctor").tap { expect(_1.wait).to be_success }.log).to start_with "Nothing needs a change."

    push("Quick", 1, queue: "ma\e[2Jl")
    expect(command("doctor").tap { expect(_1.wait).to be_success }.log).to match(/\AAdvice: .*no worker takes from them: "ma\\e\[2Jl"\.\n  Add them/)

    redis.call("CONFIG", "SET", "maxmemory", "1gb")
    redis.call("CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
    doctor = command("doctor", "--json")
    expect(doctor.wait.exitstatus).to eq 1
    json, last = doctor.log.split(/^(?=sidekiq-oxide: )/)
    expect([JSON.parse(json)["findings"].map { _1.values_at("check", "loses_jobs") }, last])
      .to eq [[["eviction", true], ["unserved_queues", false]], "sidekiq-oxide: 1 finding can lose a job\n"]
  end

  it "reads Redis's eviction, room and persistence" do
    steps = [%w[maxmemory-policy volatile-lru], %w[appendonly no], ["save", "3600 1"], %w[appendonly yes], %w[maxmemory-policy noeviction]]
    found = script(<<~RUBY)
      checks = -> { Sidekiq::Oxide.doctor.map { [_1.check, _1.loses_jobs, _1.problem[/saves nothing|no replica/]].compact } }
      redis = ->(*command) { Sidekiq.redis { _1.call(*command) } }
      # Memory comes first, since turning the AOF on starts a rewrite, for the length of which Redis 6.2 uses 10 MB more.
      redis.call("SETRANGE", "ballast", 30_000_000, "x")
      redis.call("CONFIG", "SET", "maxmemory", redis.call("INFO", "memory")[/used_memory:(\\d+)/, 1].to_i * 11 / 10)
      found = [checks.call]
      redis.call("DEL", "ballast")
      redis.call("CONFIG", "SET", "maxmemory", 0)
      found += #{steps}.map { redis.call("CONFIG", "SET", *_1) && checks.call }
      redis.call("ACL", "SETUSER", "default", "-info")
      found << checks.call
    RUBY
    eviction = ["eviction", false]
    expect(found).to eq [[["redis_memory", false]], [eviction], [["persistence", true, "saves nothing"], eviction],
                         [["persistence", true, "no replica"], eviction], [eviction], [], [["redis", false]]]
  end

  it "names the workers that would lose jobs, and the jobs that are stranded" do
    script("Sidekiq::Oxide.pause_class('Failing')")
    push("Failing", 1)
    push("Gated", 2)
    start_worker(lease: 1).tap { await_events("start") }.tap { eventually { own_keys.grep(/held/).any? } }.kill
    redis.call("DEL", "processes")
    stock = start_worker(oxide: false)
    await_heartbeats(1)
    eventually { JSON.parse(command("status", "--json").tap(&:wait).log)["processes"].none? { _1["alive"] } }
    expect(script("Sidekiq::Oxide.doctor.select(&:loses_jobs).map(&:problem)"))
      .to match [/do not run the gem.*:#{stock.pid}:/, /Dead workers left 1 job/, /Jobs wait .*"default"/]
  end

  it "names a plugin that has displaced the fetch, in the fleet and in the app" do
    setup = "require 'sidekiq/fetch'; class OtherFetch < Sidekiq::BasicFetch; end; config[:fetch_class] = OtherFetch"
    worker = start_worker(setup:)
    eventually { findings["displaced!"]&.include?(":#{worker.pid}:") }
    expect(findings(setup:)["displaced!"]).to include "fetch_class to OtherFetch"
  end

  it "sees a small database pool, and options that no gem reads" do
    FileUtils.mkdir_p(File.join(dir, "config"))
    write("config/sidekiq.yml", "\uFEFF:concurrency: 3\r\nproduction:\r\n  :concurrency: <%= 4 * 5 %>\r\n")
    setup = <<~RUBY
      require "active_record"
      ActiveRecord::Base.establish_connection(adapter: "sqlite3", database: "app.sqlite3", pool: 5)
      class Locked < Quick; sidekiq_options lock: :until_executed; end
    RUBY
    expect(findings(setup:, env: { "RAILS_ENV" => "production" }))
      .to match("database_pool" => /5 connections for 20 threads/, "dead_options" => /sidekiq-unique-jobs .* lock in Locked/)
    write("config/schedule.yml", "")
    expect(findings(setup: "#{setup}module SidekiqUniqueJobs; end")).to match("dead_options" => %r{nothing runs config/schedule.yml})

    redis.call("SADD", "processes", "grown:1:x")
    redis.call("HSET", "grown:1:x", "beat", Time.now.to_f, "rss", 1, "busy", 0, "concurrency", 200, "quiet", "false",
               "info", JSON.generate(identity: "grown:1:x", hostname: "grown", concurrency: 200, configured_concurrency: 10, queues: %w[default]))
    expect(findings(setup:, env: { "SIDEKIQ_OXIDE_MAX_CONCURRENCY" => "200" })).to include("database_pool" => /5 connections for 10 threads/)
  end

  it "sees an outbox without its table" do
    found = script(<<~RUBY)
      require "active_record"
      ActiveRecord::Base.establish_connection(adapter: "sqlite3", database: "app.sqlite3", pool: 5)
      Sidekiq::Oxide.configure { _1.outbox = true }
      before = Sidekiq::Oxide.doctor.map(&:remedy)
      ActiveRecord::Base.with_connection { Sidekiq::Oxide::Outbox.create_table(_1) }
      [before, Sidekiq::Oxide.doctor]
    RUBY
    expect(found).to match [[/has no table sidekiq_oxide_outbox.*Run `rails g sidekiq_oxide:outbox`, and migrate/], []]
  end

  it "counts the threads as `sidekiq` does, and names the keys of sidekiq.yml that nothing reads" do
    FileUtils.mkdir_p(File.join(dir, "config"))
    found = script(<<~'RUBY')
      require "active_record"
      ActiveRecord::Base.establish_connection(adapter: "sqlite3", database: "app.sqlite3", pool: 1)
      read = lambda do |yaml|
        File.write("config/sidekiq.yml.erb", yaml)
        Sidekiq::Oxide.doctor.map { _1.problem[/\d+ threads|\w+ in sidekiq.yml|because of [\w:]+/] }
      end
      found = ["", "concurrency: 2\nconcurrency: '7'\n---\na: 1", ":concurrency: 3\n:capsules:\n  :one:\n    :concurrency: 1",
               ":limits: { mail: 1 }\ndevelopment:\n  :scheduler:\n    :schedule: {}", "a: ["].map(&read)
      require "sidekiq/capsule"
      config.concurrency = 20
      config.capsule("two") { _1.concurrency = 2 }
      found << read.call("concurrency: 3")
    RUBY
    expect(found).to eq [["5 threads"], ["7 threads"], ["4 threads"], ["5 threads", "limits in sidekiq.yml", "scheduler in sidekiq.yml"],
                         ["because of Psych::SyntaxError"], ["22 threads"]]
  end

  it "prints only JSON, with the app's own concurrency, though the app logs and its classes do not load" do
    app = write("app.rb", <<~RUBY)
      require "active_record"
      ActiveRecord::Base.establish_connection(adapter: "sqlite3", database: "app.sqlite3", pool: 4)
      LOG = Logger.new(STDOUT).tap { _1.info("booting") }
      module Rails; def self.application = self; def self.root = Dir.pwd; def self.eager_load! = LOG.info("late") && Missing; end
    RUBY
    env = { "RAILS_MAX_THREADS" => nil }
    doctor = spawn_child(RbConfig.ruby, File.join(Sandbox::ROOT, "exe/sidekiq-oxide"), "doctor", "--json", "-r", app, env:, out: write("out", ""))
    expect([doctor.wait, doctor.log]).to match [be_success, /booting.*late/m]
    expect(JSON.parse(File.read(File.join(dir, "out")))["findings"].map { _1["problem"] }).to match [/4 connections for 5 threads/, /classes .* NameError/]
  end

  it "shows no part of a malformed URL" do
    urls = [":s3cret@127.0.0.1:#{Ports.take}", "user:s3cret@127.0.0.1:#{Ports.take}", "redis://127.0.0.1:#{Ports.take}/s3cret@127.0.0.1"]
    doctors = urls.map { command("doctor", env: { "REDIS_URL" => _1 }) }
    expect(doctors.map { [_1.wait.exitstatus, _1.log] }).to all(match([1, /\Asidekiq-oxide: a URL is not valid[^3]*\z/]))
  end

  it "names a stopped key, and a queue without a worker whose jobs all wait for a limit" do
    [1, 2].each { push("Stopping", _1, retry: 0) }
    worker = start_worker(setup: "class Stopping < Failing; sidekiq_limit concurrency: 1, ordered: true, on_death: :stop; end")
    eventually { queued.empty? && findings.key?("stopped_keys") }
    worker.stop
    expect(findings).to match("unserved_queues" => /"default"/, "stopped_keys" => /stopped 1 ordered key,/)
  end

  it "reads the wait for the GVL, and the workers' memory" do
    period = redis.call("TIME").first.to_i / 300 * 300
    redis.call("HSET", "oxide:v1:costs:#{period}", "Report", "10 0 60000000 40000000 0 900 15000000", "Mail", "10 0 40000000 1 0 0 35000000")
    3.times do |pid|
      redis.call("SADD", "processes", "big:#{pid}:x")
      redis.call("HSET", "big:#{pid}:x", "beat", Time.now.to_f, "rss", 2 << 20, "busy", 0, "concurrency", 5, "quiet", "false",
                 "info", JSON.generate(identity: "big:#{pid}:x", hostname: "big", pid:, concurrency: 5, queues: %w[default]))
    end
    expect(script("Sidekiq::Oxide.doctor.reject(&:loses_jobs).map(&:problem)"))
      .to match [/50% of their time .* Report computes/, /2,048 MB.* Report has added/, /big runs 3/]
  end

  it "has a plain call for each thing that the command shows" do
    redis.call("ZADD", "dead", 1, payload("Failing", error_class: "IOError", failed_at: stamp))
    jid = push("Gated", 1)
    start_worker(sample_interval: 0.1, lease: 6)
    await_events("start")
    push("Quick")
    eventually { redis.call("KEYS", "oxide:v1:costs:*").any? }
    status, failures, costs = script("%i[status failures costs].map { Sidekiq::Oxide.public_send(_1) }")
    printed = %w[status failures].map { JSON.parse(command(_1, "--json").tap(&:wait).log) }
    expect([status.keys, failures]).to eq [printed.first.keys, printed.last]
    expect(costs["classes"]).to match [include("class" => "Quick", "runs" => 1, "gvl_wait_seconds" => Numeric)]
    eventually { script("Sidekiq::Oxide.running_jobs['jobs'].map { _1.values_at('jid', 'class') }") == [[jid, "Gated"]] }
  end
end
