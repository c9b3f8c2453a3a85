# frozen_string_literal: true

RSpec.describe "Recovery" do
  def worker(*, **) = start_worker(*, lease: 2, **)

  it "has a running peer return a killed process's jobs to the front, though it serves other queues" do
    peer = worker("-q", "other", metrics_port: port)
    jids = Array.new(3) { push("Gated", _1) }
    victim = worker("-c", 3)
    await_events("start", 3)
    push("Quick", 3)
    victim.kill

    expect(peer.await(/Recovered 3 jobs from dead process .*/)).to include(":#{victim.pid}:", *jids)
    expect(queued_ids).to eq [0, 1, 2, 3]
    expect(own_keys.grep(/:#{victim.pid}:/)).to be_empty
    expect(metrics["oxide_recoveries_total"]).to eq 3
    expect(redis.command_counts).not_to include("scan")
  end

  it "loses neither running nor buffered jobs in a kill during a flood" do
    push_many("Quick", 1..1500)
    push("Once", 0)
    push_many("Quick", 1501..4000)
    setup = 'class Once < Killer; def perform(id) = gate_open? ? note("done", id) : (File.write("gate", ""); super); end'
    worker(setup:).wait
    expect(jobs_in_working_sets).to be > 0
    worker(setup:)
    eventually { ids.uniq.size == 4001 }
    expect(entries("dead")).to be_empty
  end

  it "robs no process that holds the GVL, or is quiet, for several leases" do
    push("Hog", 1)
    hog = worker
    eventually { File.exist?(File.join(dir, "hogging")) }
    push("Gated", 2, queue: "quiet")
    quiet = worker("-q", "quiet")
    await_events("start", 2)
    quiet.signal("TSTP")
    worker("-q", "default", "-q", "quiet")
    await_leases(3)
    open_gate
    expect(await_events("done", 2).map { _1["pid"] }).to contain_exactly(hog.pid, quiet.pid)
    expect(ids("start")).to eq [1, 2]
  end

  it "robs nobody when an outage lapses every lease at once" do
    @redis = start_redis("--appendonly", "yes", "--appendfsync", "always")
    push_many("Gated", 1..2)
    workers = Array.new(2) { worker("-c", 1, lease: 4) }
    await_events("start", 2)
    lapse = redis.call("ZRANGE", "oxide:v1:leases", -1, -1, "WITHSCORES").flatten.last / 1000
    redis.kill
    eventually { Time.now.to_f > lapse + 1 }
    redis.start
    workers.each { _1.await("Redis is back") }
    await_leases(1, lease: 4)
    expect([queued, jobs_in_working_sets]).to eq [[], 2]
    expect(workers.map(&:log).join).not_to include "Recovered"
  end

  it "has a process that was stopped past its lease drop its buffer, register again and carry on" do
    push_many("Quick", 1..1000)
    push("Stopping")
    push_many("Quick", 1001..3000)
    setup = 'class Stopping < Quick; def perform = gate_open? || (File.write("gate", ""); Process.kill("STOP", Process.pid)); end'
    sleeper = launch("-c", 1, setup:, lease: 2)
    eventually { File.exist?(File.join(dir, "gate")) }
    peer = worker(setup:)
    peer.await("Recovered")
    eventually { ids.uniq.size == 3000 }
    peer.stop
    done = ids.size

    sleeper.signal("CONT").await("registered again")
    push("Quick", "after")
    eventually { ids.include?("after") }
    # The one job that was running when the signal landed still ends.
    expect(ids.drop(done).size).to be <= 2
  end

  describe "inside a live process" do
    let(:proxy) { own(FaultProxy.new(redis.port)) }

    it "runs a job whose fetch reply was lost, once" do
      worker(env: { "REDIS_URL" => proxy.url })
      proxy.drop_next(:reply, "needle")
      push("Quick", "needle")
      await_events("done")
      eventually { jobs_in_working_sets.zero? }
      expect([proxy.sprung?, ids]).to eq [true, ["needle"]]
    end

    it "sends a lost ack again" do
      process = worker(env: { "REDIS_URL" => proxy.url })
      proxy.drop_next(:request, "HDEL")
      push("Quick", 1)
      eventually { proxy.sprung? && jobs_in_working_sets.zero? }
      process.stop
      expect([ids, queued]).to eq [[1], []]
    end

    it "drains a full Redis, and holds a failed job until its retry can be written" do
      push("Failing", "failing")
      push_many("Quick", 1..500)
      redis.call("ZADD", "schedule", 0, payload("Quick", "scheduled"))
      redis.call("CONFIG", "SET", "maxmemory", 1)
      worker(metrics_port: port)
      await_events("done", 501)
      eventually { metrics["oxide_held_jobs"] == 1 }
      await_leases(1)
      expect(ids("start")).to eq ["failing"]

      redis.call("CONFIG", "SET", "maxmemory", 0)
      eventually { entries("retry").size == 1 && jobs_in_working_sets.zero? }
      expect(ids("start")).to eq %w[failing failing]
    end

    it "holds a job whose burial Redis refuses, and keeps its thread" do
      push_raw("[1]")
      push("Quick")
      redis.call("CONFIG", "SET", "maxmemory", 1)
      worker("-c", 1).await("held until Redis accepts its burial")
      await_events("done")
      redis.call("CONFIG", "SET", "maxmemory", 0)
      eventually { entries("dead").any? }
      expect(await_events("error").map { _1["id"] }).to eq ["Sidekiq::Oxide::BadPayload"]
    end

    it "returns a job that ended its own thread, or raised Shutdown itself" do
      %w[exit shutdown].each { push("Quitting", _1) }
      worker(setup: <<~RUBY)
        class Quitting < Quick
          def perform(way)
            return super if gate_open?(way)

            File.write(way, "")
            way == "exit" ? Thread.exit : raise(Sidekiq::Shutdown)
          end
        end
      RUBY
      await_events("done", 2)
      expect(ids).to match_array %w[exit shutdown]
    end
  end
end
