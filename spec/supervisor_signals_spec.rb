# frozen_string_literal: true

RSpec.describe "The supervisor's signals" do
  include Supervising

  def occupy_two_workers = 2.times { |id| push("Gated", id) && await_events("start", id + 1) }

  %w[TERM INT].each do |signal|
    it "let every worker finish its jobs at #{signal}" do
      supervisor = start_supervisor("-c", 1)
      occupy_two_workers
      supervisor.signal(signal)
      await_events("quiet", 2)
      open_gate
      expect(supervisor.wait).to be_success
      expect([ids.sort, queued, own_keys.grep(/working|leases/)]).to eq [[0, 1], [], []]
    end
  end

  it "may go to the whole process group, as from a terminal or systemd" do
    supervisor = start_supervisor("-c", 1, "-t", 1)
    occupy_two_workers
    Process.kill("TERM", -supervisor.pid)
    expect(supervisor.wait).to be_success
    expect(queued_ids).to contain_exactly(0, 1)
  end

  it "quiet every worker at TSTP, after which none is replaced" do
    supervisor = start_supervisor
    workers = await_workers(2)
    supervisor.signal("TSTP")
    await_events("quiet", 2)
    Process.kill("KILL", workers.first)
    supervisor.await("was killed by")
    expect([supervisor.stop.exitstatus, events("fork").size]).to eq [137, 2]
  end

  it "reach the handlers of Sidekiq and of the app, in each worker once" do
    supervisor = start_supervisor(setup: <<~RUBY)
      %w[TTIN HUP].each { |name| trap(name) { note(name) } }
      config.on(:startup) { trap("USR1") { note("USR1") } }
    RUBY
    workers = await_workers(2)
    %w[TTIN HUP USR1].each { |name| supervisor.signal(name) && await_events(name, 2) }
    eventually { supervisor.log.scan("handle_signal'").size == 2 }
    expect(supervisor.stop).to be_success
    expect(%w[TTIN HUP USR1].map { pids(_1) }).to all(match_array(workers))
  end

  it "leave a worker able to wait for its own children" do
    start_supervisor(setup: "config.on(:startup) { note('status', system('exit 3').then { Process.last_status.exitstatus }) }")
    expect(ids("status")).to eq [3, 3]
  end

  it "are not inherited: a replacement acts as a worker, and its signals are its own" do
    supervisor = start_supervisor
    Process.kill("KILL", await_workers(2).first)
    replacement = await_workers(3).last
    Process.kill("TSTP", replacement)
    await_events("quiet")
    Process.kill("TERM", replacement)
    await_workers(4)
    expect(pids("quiet")).to eq [replacement]
    expect(supervisor.log).to include "Worker #{replacement} exited with status 0"
  end

  {
    "as it forks" => "Process.singleton_class.prepend(Module.new { def _fork = (Process.kill('TERM', $$) if gate_open?('armed')).then { super() } })",
    "before Sidekiq has trapped it" => "Sidekiq::Oxide.after_fork { Process.kill('TERM', Process.ppid) && sleep(0.5) if gate_open?('armed') }"
  }.each do |moment, setup|
    it "drain all workers at a TERM that meets a replacement #{moment}" do
      supervisor = start_supervisor(setup:)
      open_gate("armed")
      Process.kill("KILL", await_workers(2).first)
      expect(supervisor.wait).to be_success
      expect(pids("quiet")).to match_array(await_workers(3).drop(1))
    end
  end

  it "end with a kill, the jobs' return without a strike and an honest status, when a worker ignores TERM" do
    supervisor = start_supervisor("-t", 1, lease: 3600)
    push("Gated", 1)
    frozen = await_events("start").first["pid"]
    Process.kill("STOP", frozen)
    expect(supervisor.stop.exitstatus).to eq 137
    expect(supervisor.log).to include "Killing worker #{frozen}, which has not exited"
    expect([queued_ids, redis.call("ZCARD", "oxide:v1:strikes")]).to eq [[1], 0]
  end

  it "are not needed for the workers to drain when the supervisor dies, and its port is free at once" do
    supervisor = start_supervisor("-c", 1, metrics_port: port)
    occupy_two_workers
    supervisor.signal("KILL").wait
    await_events("quiet", 2)
    expect { get("/livez") }.to raise_error(Errno::ECONNREFUSED)
    open_gate
    eventually { pids("boot").none? { running?(_1) } }
    expect([ids.sort, own_keys.grep(/working|leases/)]).to eq [[0, 1], []]
    expect(supervisor.log.scan("The supervisor has died").size).to eq 2
  end
end
