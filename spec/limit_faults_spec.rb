# frozen_string_literal: true

RSpec.describe "A limit's slot" do
  include WaitListProbes

  before { push_numbered("OneAtATime", 1..3) }

  def holder = worker.tap { await_events("start") && await_waiting(2) }

  it "is kept for as many leases as its job runs" do
    holder
    worker
    await_leases(4, lease: 1)
    expect(ids("start")).to eq [1]
  end

  it "is freed by the recovery of a dead holder, whose job is still first" do
    holder.tap { worker }.kill
    await_events("start", 2)
    open_gate
    await_events("done", 3)
    expect(ids("start")).to eq [1, 1, 2, 3]
    await_no_leftovers
  end

  it "is freed at the shutdown deadline, and its job is still first" do
    worker("-t", 1).tap { await_events("start") && await_waiting(2) }.stop
    expect(own_keys.grep(/slots|hold/)).to be_empty
    open_gate
    worker
    await_events("done", 3)
    expect(ids("start")).to eq [1, 1, 2, 3]
  end

  it "is not freed again by a holder that was frozen" do
    frozen = holder.signal("STOP")
    worker(setup: "class Held; def perform(id) = (note('start', id); await_gate('peer')); end")
    await_events("start", 2)
    open_gate
    frozen.signal("CONT").await("registered again")
    await_events("done")
    await_leases(2, lease: 1)
    expect([ids("start"), jobs_in_wait_lists]).to eq [[1, 1], 2]
  end

  it "is freed after a worker of the last release has recovered its job" do
    victim = holder
    released = start_worker("-q", "none", oxide: :released, lease: 1)
    victim.kill
    released.await("Recovered 1 job")
    open_gate
    worker
    expect(await_events("done", 3).map { _1["id"] }).to match_array 1..3
    await_no_leftovers
  end

  it "is freed when its job's thread is killed" do
    worker(setup: "class OneAtATime; def perform(id) = id == 1 ? Thread.exit : note('done', id); end")
    expect(await_events("done", 2).map { _1["id"] }).to eq [2, 3]
    await_no_leftovers
  end

  it "is handed on while Redis is full" do
    holder
    redis.call("CONFIG", "SET", "maxmemory", 1)
    open_gate
    await_events("done", 3)
  end

  it "is taken once and freed once, through lost replies" do
    open_gate
    proxy = own(FaultProxy.new(redis.port))
    worker(env: { "REDIS_URL" => proxy.url }, lease: 5, setup: "class Held; def perform(id) = (note('start', id); sleep 0.01; note('done', id)); end")
    (4..60).each_slice(6).zip(["OneAtATime/0", "default\r\n"].cycle) do |slice, text|
      proxy.drop_next(:reply, text)
      push_numbered("OneAtATime", slice)
      eventually { proxy.sprung? && ids.size >= slice.last }
    end
    expect([ids, most_at_once]).to eq [[*1..60], 1]
    await_no_leftovers
  end
end
