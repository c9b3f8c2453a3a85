# frozen_string_literal: true

# A stock worker serves the queue "stock" and one of ours the queue "oxide", through the same failover.
RSpec.describe "A Sentinel failover" do
  let(:redis) { own(SentinelGroup.new(dir)) }
  let(:queues) { %w[stock oxide] }

  def worker_for(queue, redis_settings: redis.settings, **)
    start_worker("-q", queue, "-c", 2, oxide: queue == "oxide", lease: 6, setup: <<~RUBY, **)
      require #{File.join(Sandbox::ROOT, "spec/fixtures/failover_jobs").inspect}
      config.redis = #{redis_settings}
    RUBY
  end

  def push_to_each(server, job_class, *, **)
    queues.each { |queue| server.call("LPUSH", "queue:#{queue}", payload(job_class, queue, *, queue:, **)) }
  end

  def await_each(kind, id) = eventually { queues.all? { ids(kind).include?("#{_1} #{id}") } }

  def expect_children_to_run(server, id)
    push_to_each(server, "Parent", id, retry: false)
    await_each("done", id)
  end

  # With their acks in Redis, no failover can repeat these jobs.
  def open_every_connection
    expect_children_to_run(redis, "before")
    eventually { jobs_in_working_sets.zero? }
  end

  def retries(queue) = entries("retry").select { _1["queue"] == queue }.map { _1["args"][1] }.sort

  context "beside stock" do
    let!(:worker) { queues.map { worker_for(_1) }.last }

    before { open_every_connection }

    it "loses no more than stock when it is planned" do
      redis.planned_failover(hurry: false) do |old_master|
        worker.await("The sentinels name 127.0.0.1:#{redis.master.port} as the master")
        # A client that connects now finds the new master, and one that was connected stays on the old.
        push_to_each(redis, "Parent", "new client", retry: false)
        push_to_each(redis, "Doomed", "new client")
        expect_children_to_run(old_master, "old client")
        push_to_each(old_master, "Doomed", "running across", "gate")
        await_each("start", "running across")
      end
      await_each("done", "new client")
      open_gate

      eventually { retries("stock").size == 2 && retries("oxide").size == 2 && jobs_in_working_sets.zero? }
      expect(retries("oxide")).to eq retries("stock")
      expect(ids.tally.values).to all(eq 1)
      expect(worker.log.scan(/The sentinels name|master has moved/)).to eq ["The sentinels name", "master has moved"]
    end

    it "loses nothing when the master crashes, and can be repeated" do
      push_to_each(redis, "Doomed", "running across", "gate")
      await_each("start", "running across")
      redis.crash_failover { expect_children_to_run(redis, "after the crash") }
      open_gate
      eventually { queues.all? { retries(_1) == ["running across"] } }

      redis.planned_failover
      expect_children_to_run(redis, "after the second")
      expect(ids("start").size).to eq 2
    end
  end

  context "with our worker alone" do
    let(:queues) { %w[oxide] }

    it "takes Sidekiq's idle connections along from a master that hangs" do
      worker = worker_for("oxide", redis_settings: redis.settings.merge(timeout: 1))
      open_every_connection
      redis.crash_failover(hang: true) do
        push("Quick", "moved", queue: "oxide")
        eventually { ids.include?("moved") && worker.log.include?("master has moved") }
        expect_children_to_run(redis, "after")
      end
      expect(ids("death")).to be_empty
    end

    it "is followed through a sentinel that the app does not list, and the dead one is named once" do
      group = own(SentinelGroup.new(dir, sentinels: 2))
      listed = group.sentinels.first
      eventually { listed.call("SENTINEL", "SENTINELS", SentinelGroup::NAME).any? }
      worker = worker_for("oxide", redis_settings: group.settings.merge(sentinels: [{ host: "127.0.0.1", port: listed.port }]))
      expect_children_to_run(group, "before")
      listed.kill
      worker.await(/The sentinel at 127.0.0.1:#{listed.port} cannot name the master: Connection refused/)

      group.planned_failover
      expect_children_to_run(group, "after")
      expect(worker.log.scan("sentinel at 127.0.0.1:#{listed.port}").size).to eq 1
    end
  end
end
