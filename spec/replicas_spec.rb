# frozen_string_literal: true

RSpec.describe "wait_for_replicas" do
  include Batches
  include Scraping

  let(:filling) { "class Filling; include Sidekiq::Job; def perform(name) = fill_batch(name) { Quick.perform_async(name) }; end\n" }
  let(:spool) { { "SIDEKIQ_OXIDE_RELIABLE_PUSH" => File.join(dir, "unsent") } }

  def replica_of(master)
    master.call("CONFIG", "SET", "repl-diskless-sync-delay", 0)
    start_redis("--replicaof", "127.0.0.1", master.port).tap do
      eventually { master.call("INCR", "probe") && master.call("WAIT", 1, 100) == 1 }
    end
  end

  def spooled = Dir[File.join(dir, "unsent/*/*.jobs")]

  # Leaves a job on disk, for the next process that pushes.
  def spool_one
    redis.kill
    script("Quick.perform_async('spooled')", env: spool)
    redis.start
  end

  it "starts no job with rerun: false twice in a planned failover, loses none, and calls each batch back once" do
    @redis = group = own(SentinelGroup.new(dir))
    setup = "config.redis = #{group.settings}\n#{filling}"
    worker("-c", 2, setup:)
    # These two end on the old master, whose acks are lost.
    2.times { push("Gated", "blocking", rerun: false) }
    await_events("start", 2)
    20.times { push("Quick", _1, rerun: false) }
    client("fill_batch('before') { Quick.perform_async('before') }", setup:)
    straddling = start_script(<<~RUBY, setup: "config.redis = #{group.settings}")
      sends = []
      Sidekiq::Oxide.const_get(:Replicas).write do |is_repeat|
        sends << is_repeat
        note("writing").then { await_gate("replaced") }
        # As redis-client does when another thread has heard of the new master.
        Sidekiq.redis { |redis| [redis.incr("writes"), redis.close, redis.config.reset] } unless is_repeat
      end
      sends
    RUBY
    await_events("writing")

    group.planned_failover do |old|
      # The sentinel would demote it after ten seconds, and stock would lose what it still had.
      old.call("ACL", "SETUSER", "default", "-slaveof", "-replicaof")
      old.call("LPUSH", "queue:default", *(20..24).map { payload("Quick", _1, rerun: false) }, payload("Filling", "during"), payload("Quick", "plain"))
      open_gate
      eventually { ids.include?("plain") && old.call("LLEN", "queue:default").zero? && group.call("ZCARD", "oxide:v1:batches:open") == 2 }
      eventually { old.call("HKEYS", old.call("KEYS", "oxide:v1:working:*").first).grep(/\A\d/).empty? }
      expect([ids.grep(Integer), callbacks]).to all(be_empty)
      open_gate("replaced")
      await_events("writing", 2)
      old.call("ACL", "SETUSER", "default", "+@all")
    end

    expect(finish(straddling).first(2)).to eq [false, true]
    eventually(60) { callbacks.grep(/finish/).size >= 2 && queued.empty? && jobs_in_working_sets.zero? }
    expect([ids.grep(Integer).sort, entries("dead")]).to eq [[*0..24], []]
    expect(callbacks).to match_array(%w[before during].product(%w[complete success finish]).map { _1.join(" ") })
  end

  it "delays only guarded work, on shared waits, while the replica is silent, then goes on with an error and a gauge until it is back" do
    spool_one
    replica = replica_of(redis)
    process = worker("-c", 12, metrics_port: port)
    expect(process.log).to include("saves nothing to disk")
    replica.process.signal("STOP")
    redis.call("INCR", "unconfirmed")
    began = Time.now.to_f
    # A new connection that has written nothing would pass a bare WAIT at once.
    resending = start_script("Sidekiq::Oxide.const_get(:Replicas).write { nil }\nnote('resent')")
    filler = start_client("fill_batch { Quick.perform_async('member') }\nnote('filled')")
    sender = start_script("Quick.perform_async('later')\nsleep 0.02 while Dir['unsent/*/*.jobs'].any?\nnote('unspooled')", env: spool)
    10.times { push("Quick", _1, rerun: false) }
    push("Quick", "plain")

    waits = []
    eventually { (waits << redis.info("clients")["blocked_clients"].to_i) && ids.grep(Integer).size == 10 && callbacks.size == 3 }
    [resending, filler, sender].each { finish(_1) }
    # One for each Redis that a process writes to, and one for its spool.
    expect(waits.max).to be_between(1, 4)
    guarded = events.select { _1["id"].is_a?(Integer) || %w[resent filled unspooled callback].include?(_1["kind"]) }
    expect(guarded.map { _1["at"] }.min).to be > [began + 5, events("done").find { _1["id"] == "plain" }["at"]].max
    expect(ids.count("spooled")).to eq 1
    process.await("ERROR")
    expect([process.log.scan("so work goes on without them").size, metrics["oxide_replicas_missing"]]).to eq [1, 1]
    expect([resending, filler].map(&:log)).to all(include("1 wanted, 1 connected"))

    replica.process.signal("CONT")
    process.await("confirm writes again")
    expect(metrics["oxide_replicas_missing"]).to eq 0
  end

  it "sends a fill and a spool file again, under the same jids, to a master that has lost them" do
    spool_one
    replica = replica_of(redis).tap { _1.process.signal("STOP") }
    # Each waits only 5 s for the replica, so neither may spend that time on the other's boot.
    clients = [start_client("note('ready')\nawait_gate\njid = nil\nfill_batch { jid = Quick.perform_async('member') }\njid")]
    await_events("ready")
    clients << start_script("Sidekiq.redis(&:ping)\nsleep 0.02 while Dir['unsent/*/*.jobs'].any?", env: spool)
    eventually { queued.any? }
    open_gate
    first = eventually { queued.then { _1 if _1.size == 2 && redis.info("clients")["blocked_clients"] == "2" } }
    redis.kill
    redis.start("--repl-diskless-sync-delay", "0")
    replica.process.signal("CONT")

    expect(first.map { _1["jid"] }).to include(clients.map { finish(_1) }.first)
    expect([queued.map { _1["jid"] }.sort, spooled]).to eq [first.map { _1["jid"] }.sort, []]
  end

  it "waits for nothing when it is off or there is no replica" do
    fill = "fill_batch { Quick.perform_async }"
    client(fill)
    expect(redis.command_counts).not_to include("wait")
    replica_of(redis)
    redis.call("CONFIG", "RESETSTAT")
    client(fill, env: { "SIDEKIQ_OXIDE_WAIT_FOR_REPLICAS" => "off" })
    expect(redis.command_counts).not_to include("wait", "info")
  end
end
