# frozen_string_literal: true

RSpec.describe "max_memory" do
  include Supervising

  def start_limited(*, **) = start_supervisor(*, processes: 1, max_memory: 150, lease: 3600, **)

  # What a trim gives back is taken off the largest recent growth, and one can come at any time.
  def start_measured(**) = start_limited("-c", 1, trim_memory: false, **)

  it "has a lone worker finish its jobs, past the shutdown timeout, while its replacement takes new ones" do
    supervisor = start_limited("-t", 1, metrics_port: port)
    push("Gated", 1)
    await_events("start")
    push("Leaky", 150)
    old, fresh = await_workers(2)
    await_events("quiet")
    push("Quick", 2)
    expect(await_events("done", 2).last).to include("id" => 2, "pid" => fresh)

    sleep 2 # Twice the shutdown timeout.
    open_gate
    supervisor.await("Worker #{old} exited with status 0")
    expect([pids("start"), events("done").last.values_at("id", "pid")]).to eq [[old], [1, old]]
    expect(supervisor.log).to match(/Replacing worker #{old}: it uses \d+ MB, and max_memory is 150 MB/)
    expect(metrics['oxide_supervised_worker_exits_total{cause="memory"}']).to eq 1
  end

  it "lets a job that a plugin's fetcher took finish too" do
    supervisor = start_limited("-t", 1, setup: "#{fixture("stand_ins")}StandIns.fetch_class")
    push("Gated", 1)
    await_events("start")
    push("Leaky", 150)
    old, = await_workers(2)
    await_events("quiet")

    sleep 3 # Sidekiq's fetch waits for 2 s, and its shutdown for 1.
    open_gate
    supervisor.await("Worker #{old} exited with status 0")
    expect([pids("start"), events("done").last.values_at("id", "pid")]).to eq [[old], [1, old]]
  end

  it "names the class that grew it most, also when its job was still running at the limit" do
    supervisor = start_measured
    push("Quick", 1)
    push("Leaky", 150, "gate")
    await_events("quiet")
    open_gate
    expect(supervisor.await(/the classes that grew it most: \w+ \(\d+ MB\)/)).to match(/Leaky \(1[45]\d MB/)
  end

  it "names a leak, and not the class whose buffers were freed" do
    supervisor = start_measured(setup: fixture("costly_jobs"), max_memory: 200)
    3.times { [["Buffering", 40], ["Leaking", 5], ["Freeing"], ["Leaking", 5]].each { push(*_1) } }
    push("Leaky", 200)
    expect(supervisor.await(/grew it most: Leaky.*\n/)).to match(/MB\), Leaking \((2[6-9]|3[0-2]) MB\)/)
  end

  it "lets jobs outlast stuck_after and the time for an exit, and keeps one worker taking jobs meanwhile" do
    supervisor = start_limited("-t", 1, stuck_after: 0.1, lease: 2, setup: "config.on(:startup) { trap('TSTP') {} }")
    push("Leaky", 150, "first")
    old, fresh = await_workers(2)
    push("Leaky", 150, "second")
    supervisor.await("Worker #{fresh} goes on, though it uses")
    await_leases(7)
    push("Quick", 1)
    expect(await_events("done")).to match [include("id" => 1, "pid" => fresh)]

    open_gate("first")
    await_workers(3)
    open_gate("second")
    [old, fresh].each { supervisor.await("Worker #{_1} exited with status 0") }
    expect([pids("leak"), pids("done")]).to eq [[old, fresh], [fresh, old, fresh]]
  end

  it "is refused, and jobs run, if a new worker is above it already" do
    supervisor = start_limited(max_memory: 5)
    supervisor.await(/max_memory is not applied: a new worker uses \d+ MB/)
    push("Quick", 1)
    await_events("done")
    expect([supervisor.stop.success?, events("fork").size]).to eq [true, 1]
  end
end
