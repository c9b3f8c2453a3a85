# frozen_string_literal: true

RSpec.describe "A Redis that refuses writes" do
  context "at maxmemory" do
    let(:middleware) { "config.client_middleware { _1.add(Class.new { def call(*) = yield }) }" }

    it "drains with no help, though every job fails at first and due jobs pass client middleware" do
      push_many("Failing", 1..300)
      push_raw("[1]", payload("Failing", "spent", retry: 0))
      redis.call("CONFIG", "SET", "maxmemory", 1)
      start_worker(metrics_port: port, setup: middleware)
      eventually { redis.call("ZCARD", "retry") == 300 && redis.call("ZCARD", "dead") == 2 }
      expect([jobs_in_working_sets, metrics["oxide_held_jobs"], events("start").size]).to eq [0, 0, 301]

      open_gate("mended")
      redis.call("EVAL", <<~LUA, 0)
        redis.call('DEL', 'none')
        for _, entry in ipairs(redis.call('ZRANGE', 'retry', 0, -1)) do redis.call('ZADD', 'retry', 0, entry) end
      LUA
      await_events("done", 300)
      expect { push("Quick") }.to raise_error(/OOM/)
    end
  end

  context "because a key is of another type" do
    it "holds a failed job, without running it again, until its retry is accepted" do
      redis.call("SET", "retry", "not a sorted set")
      push("Failing", 1)
      redis.call("ZADD", "schedule", 0, payload("Quick", "due"))
      worker = start_worker(lease: 1, metrics_port: port)
      await_events("done")
      await_leases(2, lease: 1)
      eventually { metrics["oxide_held_jobs"] == 1 }
      redis.call("DEL", "retry")
      eventually { entries("retry").any? && jobs_in_working_sets.zero? }
      expect([ids("start"), worker.log.scan("Such a job is kept").size]).to eq [[1], 1]
    end

    { "strict" => %w[-q bad -q good], "weighted" => %w[-q bad,5 -q good,1] }.each do |order, queues|
      it "reports a queue once and serves the rest, in #{order} order, and that one when it is mended" do
        redis.call("SET", "queue:bad", "not a list")
        worker = start_worker(*queues, lease: 20, metrics_port: port)
        push_many("Quick", 1..200, queue: "good")
        await_events("done", 200)
        await_leases(0.3, lease: 20)
        expect([worker.log.scan('"queue:bad" is not a list').size, metrics["oxide_redis_errors_total"]]).to eq [1, 0]
        redis.call("DEL", "queue:bad")
        push("Quick", queue: "bad")
        await_events("done", 201)
      end
    end

    it "reports an app's own key named paused once, and fetches, samples and shows the status" do
      redis.call("SET", "paused", "the app's")
      push("Quick")
      worker = start_worker(lease: 1, metrics_port: port, sample_interval: 0.2)
      await_events("done")
      await_leases(2, lease: 1)
      eventually { metrics['queue_size{queue="default"}']&.zero? }
      expect(worker.log.scan('"paused" is not a set').size).to eq 1
      expect(command("status").wait).to be_success
    end

    it "recovers a dead process's other jobs, and that queue's when it is mended" do
      redis.call("SET", "queue:bad", "not a list")
      redis.call("ZADD", "oxide:v1:leases", 1000, "dead:1:abc")
      redis.call("HSET", "oxide:v1:working:dead:1:abc", "epoch", 1, "1:0:default", payload("Quick", 1), "2:0:bad", payload("Quick", 2))
      start_worker(lease: 1).await("Cannot recover the jobs of dead:1:abc yet")
      await_events("done")
      redis.call("DEL", "queue:bad")
      eventually { queued_ids("bad") == [2] && own_keys.grep(/dead:1/).empty? }
    end

    it "settles a job whose waiter's key refuses its notice, and says so" do
      redis.call("SET", key = "oxide:v1:waiter:#{SecureRandom.uuid}", "not a list")
      push("Quick", oxide_waiter: ["jid", key])
      start_worker.await(/ERROR.*a notice of a job's end/)
      expect(jobs_in_working_sets).to eq 0
    end
  end
end
