# frozen_string_literal: true

RSpec.describe "sidekiq-oxide drain" do
  include Supervising

  def name_of(pid) = "#{Socket.gethostname}:#{pid}"

  it "has the named worker go quiet, and exit once its job has ended and Redis has heard of that" do
    named = start_worker(setup: <<~RUBY)
      config.on(:shutdown) { note("done", "shutdown") }
      Sidekiq::Oxide.const_get(:Drain).prepend(Module.new { def watch = super.tap { note("looked") } })
    RUBY
    push("Gated", 1)
    await_events("start")
    other = start_worker("-q", "other")
    unknown = command("drain", name_of(named.pid), "#{name_of(other.pid)}0")
    expect([unknown.wait.exitstatus, unknown.log]).to match [1, /no worker that runs the gem is called/]

    drain = command("drain", "--wait", name_of(named.pid))
    drain.await("is quiet, and exits once its jobs have ended")
    push("Quick", 2)
    await_events("quiet")
    redis.call("CLIENT", "PAUSE", 60_000, "WRITE")
    open_gate
    await_events("done")
    await_events("looked", events("looked").size + 2)
    expect(ids).to eq [1]
    redis.call("CLIENT", "UNPAUSE")
    expect([named.wait, drain.wait]).to all(be_success)
    expect([ids, queued_ids, pids("quiet"), own_keys.grep(/drain/)]).to eq [[1, "shutdown"], [2], [named.pid], []]
  end

  it "leaves a supervised worker's place empty, and ends the supervisor with the last" do
    supervisor = start_supervisor(processes: 3)
    first, *others = await_workers(3)
    expect(command("drain", name_of(first)).wait).to be_success
    supervisor.await("Worker #{first} exited with status 0")
    push("Gated", 1)
    busy = await_events("start").first["pid"]
    expect(command("drain").wait).to be_success
    supervisor.await("Worker #{(others - [busy]).first} exited with status 0")
    open_gate
    expect([supervisor.wait.exitstatus, ids, events("boot").size]).to eq [0, [1], 3]
  end

  it "quiets an embedded Sidekiq, and leaves its host running" do
    host = start_script("Sidekiq.configure_embed { _1.concurrency = 1 }.tap(&:run).tap { await_gate }.stop; 'alive'")
    await_events("boot")
    expect(command("drain").tap(&:wait).log).to include "embedded in another program"
    expect(pids("quiet")).to eq [host.pid]
    open_gate
    expect(finish(host)).to eq "alive"
  end
end
