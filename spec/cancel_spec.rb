# frozen_string_literal: true

RSpec.describe "Cancelling a job" do
  include CancellationRecord
  include WaitListProbes

  let(:record) { "oxide:v1:cancelled" }

  def cancel(*jids, **) = script("#{jids.inspect}.map { Sidekiq::Oxide.cancel(_1) }", **)

  def leftover_keys = super - [record]

  it "removes it from a queue, the schedule or the retries, and no job that only mentions it" do
    jid = push("Quick", 1, queue: "mail")
    push("Quick", jid, { jid: }, queue: "mail")
    push_raw("not JSON #{jid}", "[#{jid.inspect}]", queue: "odd")
    redis.call("SADD", "queues", "a hash")
    redis.call("HSET", "queue:a hash", "jid", jid)
    later = %w[schedule retry].map do |set|
      redis.call("ZADD", set, *(1..3000).flat_map { [1e10 + _1, payload("Quick", _1)] })
      entries(set)[1500]["jid"]
    end
    expect(cancel(jid, *later, jid)).to eq ["queued", "scheduled", "retrying", nil]
    expect([queued_ids("mail"), redis.call("LLEN", "queue:odd")]).to eq [[jid], 2]
    expect(%w[schedule retry].flat_map { entries(_1) }.map { _1["jid"] }).to have_attributes(size: 5998).and(satisfy { !_1.intersect?(later) })
  end

  describe "that has a lock, a batch and a waiter" do
    let(:setup) { fixture("batches") }
    let(:pushing) { "jid = nil; tracker = Sidekiq::Oxide::JobWaiter.track { fill_batch { jid = Unique.perform_async(1) } }" }
    let(:settled) { "[tracker.result(30).failed == [jid], !Unique.perform_in(3600, 1).nil?]" }

    def expect_dead_batch = eventually { ids("callback").map { _1.split.last }.sort == %w[complete death finish] }

    it "settles them, with no worker running" do
      expect(script("#{pushing}; [Sidekiq::Oxide.cancel(jid), *#{settled}]", setup:)).to eq ["queued", true, true]
      start_worker(setup:)
      expect_dead_batch
      expect(events("start")).to be_empty
    end

    it "leaves no turn of one that was recovered, and has not started again" do
      worker = start_worker(setup:, lease: 1)
      jid = script("#{pushing}; jid", setup:)
      await_events("start")
      worker.kill
      eventually { command("recover").wait && jobs_in_working_sets.zero? }
      expect { cancel(jid, setup:) }.to change { own_keys.grep(/:unique(-turn)?:/).size }.from(2).to(0)
    end

    it "settles them if it is running" do
      start_worker(setup:)
      client = start_script("#{pushing}; await_gate('started'); [Sidekiq::Oxide.cancel(jid), *#{settled}]", setup:)
      await_events("start")
      open_gate("started")
      expect(finish(client)).to eq ["running", true, true]
      expect_dead_batch
      expect([events("done"), events("death"), entries("retry"), entries("dead"), queued]).to all(be_empty)
    end

    it "has a worker settle them, if the search has missed the job" do
      client = start_script("#{pushing}; note('pushed', jid); #{settled}", setup:)
      record_only(await_events("pushed").first["id"])
      start_worker(setup:).await("has been cancelled")
      expect(finish(client)).to eq [true, true]
      expect_dead_batch
      expect([events("start"), events("death"), events("error"), entries("retry"), entries("dead")]).to all(be_empty)
    end

    it "settles each once, while jobs are fetched, wait for slots, fail, come due and are recovered" do
      churning = setup + <<~RUBY
        class Churning < Quick
          sidekiq_options unique_for: 600, retry: 1000
          sidekiq_limit concurrency: 2, key: ->(id) { id % 3 }
          def perform(id) = note("start", id) && sleep(rand / 50) && raise("boom")
        end
        config.client_middleware.add(Class.new { def call(*) = sleep(0.002) && yield })
      RUBY
      victim, = Array.new(2) { launch(setup: churning, lease: 2) }.each { await_boot(_1) }
      client = start_script(<<~RUBY, setup: churning)
        jids = nil
        tracker = Sidekiq::Oxide::JobWaiter.track { fill_batch { jids = Array.new(80) { Churning.perform_async(_1) } } }
        await_gate("churning")
        jids.shuffle.each { note("cancelled", _1, state: Sidekiq::Oxide.cancel(_1)) }
        [jids, tracker.key]
      RUBY
      # A claimed entry's score is nearer, and is left alone.
      hurry = "for _, job in ipairs(redis.call('ZRANGEBYSCORE', 'retry', ARGV[1], '+inf')) do redis.call('ZADD', 'retry', 0, job) end"
      churn_until = ->(&condition) { eventually(120) { redis.call("EVAL", hurry, 0, Time.now.to_f + 10).nil? && condition.call } }
      churn_until.call { events("start").size > 100 }
      open_gate("churning")
      churn_until.call { events("cancelled").size >= 30 }
      victim.kill
      churn_until.call { !client.alive? && ids("callback").size >= 3 && jobs_in_working_sets.zero? }

      jids, waiter = finish(client)
      expect(redis.call("LRANGE", waiter, 0, -1)).to match_array(jids.map { "f:#{_1}" })
      expect_dead_batch
      eventually { leftover_keys.grep_v(/:(batch|waiter|any-unique|any-tracked|claims|requests|answers)/).empty? }
      expect([queued, entries("retry"), entries("dead"), events("death")]).to all(be_empty)
    end

    it "settles them under Sidekiq::Testing, with no Redis" do
      code = "require 'sidekiq/testing'; #{pushing}; [Sidekiq::Oxide.cancel(jid), Unique.jobs.size, *#{settled}, " \
             "Sidekiq::Oxide.cancel(Unique.jobs.last['jid']), Sidekiq::Oxide.cancel(jid), Sidekiq::Job.drain_all && nil]"
      expect(script(code, setup:, env: { "REDIS_URL" => "redis://127.0.0.1:#{port}" })).to eq ["queued", 0, true, true, "scheduled", nil, nil]
      expect_dead_batch
    end
  end

  it "stops one that runs on the Redis of Sidekiq::Client.via" do
    shard = start_redis
    start_worker(env: { "REDIS_URL" => shard.url })
    client = start_script(<<~RUBY)
      Sidekiq::Client.via(Sidekiq::RedisConnection.create(url: "#{shard.url}", size: 1)) do
        jid = Gated.perform_async(1)
        await_gate("started")
        Sidekiq::Oxide.cancel(jid)
      end
    RUBY
    await_events("start")
    open_gate("started")
    expect(finish(client)).to eq "running"
  end

  it "never starts one that is fetched after it was cancelled, however soon" do
    start_worker("-c", 2)
    push_and_record = "redis.call('LPUSH', 'queue:default', ARGV[1]) redis.call('ZADD', KEYS[1], ARGV[2], ARGV[3])"
    jobs = (1..2000).map { payload("Quick", _1) }
    jobs.each do |job|
      redis.call("EVAL", push_and_record, 1, record, job, (Time.now.to_f * 1e6).to_i, JSON.parse(job)["jid"])
    end
    push("Quick", "last")
    eventually { ids.include?("last") && jobs_in_working_sets.zero? }
    expect(ids).to eq ["last"]
  end

  it "drops one that a worker has in its buffer" do
    start_worker("-c", 1, setup: <<~RUBY)
      class Cancelling < Quick
        def perform(jid)
          note("buffered", Sidekiq.redis { |r| r.call("KEYS", "*:working:*").any? { r.call("HVALS", _1).join.include?(%("jid":"\#{jid}")) } })
          note("cancelled", Sidekiq::Oxide.cancel(jid))
        end
      end
    RUBY
    until ids("buffered").include?(true)
      victim = payload("Quick", "victim")
      push_raw(*Array.new(1000) { payload("Quick", 0) }, payload("Cancelling", JSON.parse(victim)["jid"]), victim)
      eventually { queued.empty? && jobs_in_working_sets.zero? }
    end
    expect([ids.uniq, ids("cancelled")]).to match [[0], all(eq("fetched").or(eq("queued")))]
  end

  it "stops a running Active Job by its job_id, and frees its slot for the next" do
    worker
    job_id, = script("[1, 2].map { ActiveOneAnAccount.perform_later(_1, account: 7).job_id }", setup: fixture("limited_jobs"))
    await_events("start")
    expect(command("cancel", job_id).tap(&:wait).log).to eq "#{job_id} was running, and has been told to stop\n"
    await_events("start", 2)
    open_gate
    await_no_leftovers
    expect([await_events("done").map { _1["id"] }, entries("retry")]).to eq [[2], []]
  end

  it "says that a stock worker may still run one" do
    jid = push("Gated", 1)
    stock = start_worker(oxide: false)
    await_events("start")
    eventually { redis.call("SCARD", "processes") == 1 }
    expect(command("cancel", jid).tap(&:wait).log).to match(/may still run a cancelled job: "[^"]*:#{stock.pid}:.*found no running or stored job/m)
  end

  it "stops a job that runs on a worker of the last release" do
    start_worker(oxide: :released)
    jid = push("Gated", 1).tap { await_events("start") }
    expect(cancel(jid)).to eq ["running"]
    eventually { jobs_in_working_sets.zero? }
    expect([ids, entries("retry")]).to eq [[], []]
  end

  it "stops, drops and holds jobs where Redis refuses client tracking" do
    redis.call("ACL", "SETUSER", "app", "on", "~*", ">secret", "+@all", "-client", "+client|id")
    process = start_worker(env: { "REDIS_URL" => redis.url.sub("//", "//app:secret@") })
    running = push("Gated", 1).tap { await_events("start") }
    script("Sidekiq::Oxide.pause_class(Quick)")
    expect(cancel("late", running)).to eq [nil, "running"]
    eventually { jobs_in_working_sets.zero? }
    push_raw(payload("Gated", 2, jid: "late"), payload("Quick", 3))
    process.await("has been cancelled")
    eventually { own_keys.grep(/:held:/).any? }
    script("Sidekiq::Oxide.resume_class(Quick)")
    expect([await_events("done").map { _1["id"] }, ids("start")]).to eq [[3], [1]]
  end

  it "drops one of a crashed worker, once that is recovered" do
    jid = push("Gated", 1)
    start_worker(lease: 1).tap { await_events("start") }.kill
    expect(cancel(jid)).to eq ["fetched"]
    start_worker(lease: 1).await("has been cancelled")
    eventually { jobs_in_working_sets.zero? }
    expect([ids("start"), queued]).to eq [[1], []]
  end

  it "takes it from a wait list, and the others run within their limit" do
    jids = [[1, "a"], [2, "a"], [3, "a"], [4, "b"], [5, "b"], [6, "a"]].map { push("ThreeInAllAndOneAnAccount", *_1) }
    worker
    await_events("start", 2)
    await_waiting(4)
    expect(cancel(jids[1], jids[4])).to eq %w[waiting waiting]
    expect(JSON.parse(command("status", "--json").tap(&:wait).log)["limits"].sum { _1["waiting"] }).to eq 2
    open_gate
    await_events("done", 4)
    await_no_leftovers
    expect([ids.sort, most_at_once([1, 3, 6])]).to eq [[1, 3, 4, 6], 1]
  end

  it "takes it from a wait list that only lacks a thread, and from the unclassified jobs" do
    jids = [[1, "a", "gate"], [2, "b"], [3, "c"]].map { push("Fair", *_1) }
    worker("-c", 1)
    await_events("start")
    await_waiting(2)
    redis.call("LPUSH", "oxide:v1:unclassified:default", unclassified = payload("Fair", 4, "d"))
    expect(cancel(jids[1], JSON.parse(unclassified)["jid"])).to eq %w[waiting waiting]
    open_gate
    await_events("done", 2)
    await_no_leftovers
    expect(ids).to eq [1, 3]
  end

  it "takes it from the held jobs of a paused class" do
    script("Sidekiq::Oxide.pause_class(Quick)")
    jid = push("Quick", 1)
    start_worker
    eventually { own_keys.grep(/:held:/).any? }
    expect([cancel(jid), own_keys.grep(/held/)]).to eq [["held"], []]
  end

  it "finds an Active Job that has retried itself, by its job_id or its last jid" do
    setup = fixture("unique_jobs")
    start_worker(setup:)
    first, second = script("[1, 2].map { ActiveUnique.perform_later(_1, 'EOFError') }.map { [_1.job_id, _1.provider_job_id] }", setup:)
    eventually { entries("schedule").size == 2 && jobs_in_working_sets.zero? }
    expect([cancel(first.first, second.last), entries("schedule"), own_keys.grep(/:unique:/)]).to eq [%w[scheduled scheduled], [], []]
  end

  it "reads a huge queue in small parts, and walks no further than 100,000 jobs to remove one" do
    redis.call("SADD", "queues", "default")
    fill = "for i = ARGV[1], ARGV[1] + 9999 do redis.call('LPUSH', 'queue:default', (ARGV[2]:gsub('JID', 'job-' .. i .. '.'))) end"
    22.times { redis.call("EVAL", fill, 0, _1 * 10_000, payload("Quick", jid: "JID")) }
    redis.call("CONFIG", "RESETSTAT")
    expect(cancel("job-5.", "job-110000.", "job-110000.")).to eq ["queued", "queued", nil]
    calls = redis.info("commandstats").transform_values { _1[/calls=(\d+)/, 1].to_i }
    expect(calls).to include("cmdstat_lrem" => 1, "cmdstat_lset" => 1, "cmdstat_evalsha" => be > 550_000 / 2600)

    stand_in = redis.call("LINDEX", "queue:default", -110_000)
    expect(JSON.parse(stand_in)).to include("jid" => "job-110000.", "class" => "Sidekiq::Oxide::CancelledJob", "args" => [])
    redis.call("DEL", "queue:default", record)
    push_raw(stand_in, payload("Quick", "after"))
    start_worker("-c", 1)
    await_events("done")
    expect([ids, events("error")]).to eq [["after"], []]
  end

  it "remembers the last 10,000 for a day" do
    now = Time.now.to_i * 1_000_000
    redis.call("ZADD", record, now - (86_401 * 1_000_000), "stale")
    cancel("first")
    expect(redis.call("ZRANGE", record, 0, -1)).to eq ["first"]
    redis.call("ZADD", record, *(1..9999).flat_map { [now + 3_600_000_000 + _1, "ahead-#{_1}"] })
    cancel("last")
    expect([redis.call("ZRANGE", record, 0, -1).values_at(0, -1), redis.call("TTL", record)]).to eq [%w[ahead-1 last], -1]
  end

  it "refuses what is no job's id" do
    expect(script("[nil, '', 7, 'a b', 'a\"', 'a' * 256, \"\\xFF\"].map { Sidekiq::Oxide.cancel(_1) rescue $!.class }")).to all(eq("ArgumentError"))
    expect(own_keys).to be_empty
  end

  it "is a command, which says where each job was" do
    jid = push("Quick", 1)
    found, missing = [[jid], %w[gone]].map { command("cancel", *_1) }
    expect([found.wait, found.log, queued]).to match [be_success, "#{jid} was queued, and is cancelled\n", []]
    expect([missing.wait.exitstatus, missing.log]).to match [1, /\Asidekiq-oxide: found no running or stored job gone\./]
  end
end
