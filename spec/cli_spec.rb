# frozen_string_literal: true

RSpec.describe "The sidekiq-oxide command" do
  def output(*, **) = command(*, **).tap { expect(_1.wait).to be_success }.log

  def failure(*, **) = command(*, **).tap { expect(_1.wait).not_to be_success }.log

  def strand_a_job
    push("Gated", 1).tap do
      start_worker(lease: 1).tap { await_events("start") }.kill
      eventually { JSON.parse(output("status", "--json"))["processes"].none? { _1["alive"] } }
    end
  end

  it "has --help and --version" do
    expect([output("--help"), output("--version")]).to match [/Usage: .*recover.*--move-due-jobs/m, /\Asidekiq-oxide \d+\.\d+\.\d+\n\z/]
  end

  it "fails with one clear line, and no password" do
    failures = [failure, failure("explode"), failure("pause"), failure("status", "--nope"), failure("recover", "--json"), failure("status", "-r", "gone.rb"),
                failure("status", env: { "REDIS_URL" => "redis://:secret@127.0.0.1:#{port}" }),
                failure("pause", "a", env: { "REDIS_URL" => "redis://:sec ret@" })]
    expect(failures).to match [/no command/, /unknown command "explode"/, /at least one queue/, /invalid option/, /not an option of recover/, /gone.rb/,
                               /cannot use Redis: 127.0.0.1:#{port}: .*refused/, /a URL is not valid/]
    expect(failures).to all(match(/\Asidekiq-oxide: .*\n\z/).and(satisfy { !_1.match?(/sec ?ret/) }))
  end

  it "says that a Redis which takes the connection gives no answer" do
    TCPServer.open("127.0.0.1", 0) do |silent|
      expect(failure("status", env: { "REDIS_URL" => "redis://127.0.0.1:#{silent.addr[1]}" })).to match(/cannot use Redis: .*no answer in time/)
    end
  end

  it "refuses a second class or error, which would silently replace the first" do
    expect([failure(*%w[pause --class A --class B]), failure(*%w[discard --error A --error=B --yes]), own_keys])
      .to match [/--class can be given only once/, /--error can be given only once/, []]
  end

  it "names the address, and no password, whichever client cannot log in" do
    env = { "REDIS_URL" => redis.url.sub("//", "//app:secret@") }
    errors = [%w[status], %w[recover], %w[pause a]].map { failure(*_1, env:) }
    expect(errors).to all(include(":#{redis.port}", "WRONGPASS").and(satisfy { !_1.include?("secret") }))
  end

  it "names the master and the sentinel that it could not ask" do
    settings = write("redis.rb", "Sidekiq.default_configuration.redis = { name: 'jobs', sentinels: [{ host: '127.0.0.1', port: #{port} }] }")
    expect(failure("status", "-r", settings)).to match(/cannot use Redis: master jobs: .*127.0.0.1:#{port}: Connection refused/)
  end

  it "pauses and resumes, on the Redis that a file names" do
    settings = write("redis.rb", "Sidekiq.configure_server { _1.redis = { url: #{redis.url.inspect} } }")
    redis.call("SADD", "queues", "a", "b c")
    expect(output("pause", "a", "b c", "-r", settings, env: { "REDIS_URL" => "redis://127.0.0.1:#{port}" })).to eq "a is paused\nb c is paused\n"
    expect(output("resume", "a", "z")).to eq "a is resumed\nz was not paused\n"
    expect(redis.call("SMEMBERS", "paused")).to eq ["b c"]
  end

  it "shows queues, processes, stranded jobs and cron" do
    start_worker("-q", "none", cron_file: write("cron.yml", "yearly: { cron: '@yearly UTC', class: Quick }")).stop
    strand_a_job
    push("Quick", queue: "odd\e[2J", enqueued_at: stamp(Time.now - 263_775))
    expect(output("status"))
      .to match(/odd\\e\[2J +1 +3 d 1 h +open.*Processes: none.*gem: none.*JOBS HELD\n.*s ago +1\n/m)
      .and match(/yearly +@yearly UTC +UTC +- +\d{4}-01-01T00:00:00Z/)
    expect(JSON.parse(output("status", "--json"))).to include("processes" => [include("alive" => false, "jobs" => 1)], "cron" => [include("name" => "yearly")])
  end

  it "shows each cron entry's zone and true state" do
    file = write("cron.yml", <<~YAML)
      calm: { cron: '@yearly Asia/Tokyo', class: Quick }
      idle: { cron: '@yearly UTC', class: Quick, status: disabled }
      refused: { cron: '* * * * * *', class: Failing }
      stopped: { cron: '@yearly UTC', class: Quick }
    YAML
    worker = start_worker(cron_file: file, setup: "config.client_middleware { _1.add(Class.new { def call(*) = raise('no room') }) }")
    eventually { output("status").match?(/refused .* failing: .*no room/) }
    output("cron", "disable", "stopped")
    expect(output("status")).to match(%r{calm +@yearly Asia/Tokyo +Asia/Tokyo .* on time\n +idle .* disabled by its status\n.*\n +stopped .* by an operator})
    worker.stop
    output("cron", "run", "calm")
    eventually { output("status").match?(/calm .* run requested; no poller/) }
  end

  it "counts the sets, and lists only the workers that do not run the gem" do
    { "retry" => 1200, "schedule" => 2, "dead" => 1 }.each { |set, count| redis.call("ZADD", set, *Array.new(count) { [4e9, payload("Quick")] }.flatten) }
    stock = start_worker(*%w[a b c d e f g].flat_map { ["-q", _1] }, oxide: false)
    crashed, peer = Array.new(2) { start_worker(lease: 1) }
    eventually { redis.call("SCARD", "processes") == 3 }
    crashed.kill
    eventually { redis.call("ZRANGE", "oxide:v1:leases", 0, -1).map { _1.include?(":#{peer.pid}:") } == [true] }
    redis.call("SADD", "processes", "expired:1:abc")
    expect(output("status"))
      .to match(/retry +1,200\n +scheduled +2\n +dead +1\n.*not run the gem\n[^\n]*\n[^\n]*:#{stock.pid}:[^\n]*a, b, c, d, e and 2 more\n\n/m)
    expect(JSON.parse(output("status", "--json"))).to include("sets" => { "retry" => 1200, "scheduled" => 2, "dead" => 1 },
                                                              "stock_workers" => [include("queues" => %w[a b c d e f g], "running" => 0, "quiet" => false)])
  end

  it "recovers a dead process's jobs and removes its keys, and leaves a live one alone" do
    jid = strand_a_job
    redis.call("ZADD", "oxide:v1:leases", (Time.now.to_f + 600) * 1000, "live")
    redis.call("HSET", "oxide:v1:working:live", "1:0:default", "job")
    expect(output("recover")).to match(/Recovered 1 job from .*\n.*AGE\n +#{jid} +Gated +default +[\d.]+ s\nLeft alone: 1 /)
    expect([queued_ids, own_keys.grep(/working/)]).to eq [[1], ["oxide:v1:working:live"]]
  end

  describe "monitor" do
    it "serves queue metrics, recovers jobs and runs cron, in under 60 MB" do
      strand_a_job
      redis.call("ZADD", "schedule", 0, payload("Quick"))
      cron = write("cron.yml", "tick: { cron: '* * * * * *', class: AppJob, queue: ticks }")
      monitor = command("monitor", "--port", port.to_s, "--cron-file", cron, env: { "SIDEKIQ_OXIDE_SAMPLE_INTERVAL" => "0.2", "SIDEKIQ_OXIDE_LEASE" => "2" })
      monitor.await("is active")
      eventually { metrics['queue_size{queue="default"}'] == 1 && metrics['queue_size{queue="ticks"}'] }
      expect([metrics, get("/readyz").code, entries("schedule").size]).to match [include("cron_poll_age_seconds"), "200", 1]
      expect(`ps -o rss= -p #{monitor.pid}`.to_i).to be_between(1, 60 * 1024)
      expect(monitor.stop).to be_success
      expect(own_keys.grep(/working|leases|seat:sampler/)).to be_empty
    end

    it "moves due jobs when asked to" do
      redis.call("ZADD", "schedule", 0, payload("Quick"))
      command("monitor", "--port", port.to_s, "--move-due-jobs")
      eventually { queued.size == 1 }
    end

    it "refuses a cron entry without a queue" do
      expect(failure("monitor", "--cron-file", write("cron.yml", "tick: { cron: '@daily', class: AppJob }"))).to match(/entry "tick": .*needs a queue/)
    end
  end
end
