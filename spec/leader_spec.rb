# frozen_string_literal: true

require_relative "support/fault_proxy"

RSpec.describe "The leader" do
  include Supervising

  let(:asking) { "class Asking; include Sidekiq::Job; def perform = note('asked', Sidekiq::Oxide.leader?); end\n" }
  let(:hooks) { "#{asking}%i[leader leader_lost].each { |event| Sidekiq::Oxide.on(event) { note('role', event, says: Sidekiq::Oxide.leader?) } }\n" }

  def changes(count) = await_events("role", count).map { _1.values_at("pid", "id", "says") }

  def ask(queue = "default") = (ids("asked").size + 1).then { |count| push("Asking", queue:) && await_events("asked", count).last["id"] }

  def holder = redis.call("GET", "oxide:v1:seat:leader")

  it "is one worker, which hands the role on once it is quiet and its hooks have ended" do
    first = start_worker("-q", "first", lease: 10, setup: "#{hooks}Sidekiq::Oxide.on(:leader_lost) { await_gate }")
    changes(1)
    second = start_worker("-q", "second", lease: 10, setup: hooks)
    expect([ask("first"), ask("second")]).to eq [true, false]

    first.signal("TSTP")
    changes(2)
    expect(holder).to include(":#{first.pid}:")
    open_gate
    changes(3)
    expect([ask("second"), second.stop.success?, holder]).to eq [true, true, nil]
    expect(changes(4)).to eq([first, second].flat_map { [[_1.pid, "leader", true], [_1.pid, "leader_lost", false]] })
  end

  it "is replaced when it is killed, and knows that it was when it thaws" do
    first = start_worker(lease: 4, setup: hooks)
    changes(1)
    second = start_worker(lease: 4, setup: hooks)
    first.signal("STOP")
    changes(2)
    first.signal("CONT")
    changes(3)
    second.kill
    expect(changes(4)).to eq [[first.pid, "leader", true], [second.pid, "leader", true], [first.pid, "leader_lost", false], [first.pid, "leader", true]]
  end

  it "gives the role up before another takes it, when Redis stops answering it" do
    proxy = own(FaultProxy.new(redis.port))
    first = start_worker(lease: 4, setup: hooks, env: { "REDIS_URL" => proxy.url })
    changes(1)
    second = start_worker(lease: 4, setup: hooks)
    proxy.silent = true
    expect(changes(3)).to eq [[first.pid, "leader", true], [first.pid, "leader_lost", false], [second.pid, "leader", true]]
  end

  it "is nobody while Redis is down, and one worker again when it is back" do
    workers = Array.new(2) { start_worker(lease: 4, setup: hooks) }
    changes(1)
    redis.kill
    expect(changes(2).map { _1.drop(1) }).to eq [["leader", true], ["leader_lost", false]]
    redis.start
    pid, event, = changes(3).last
    expect([event, holder, workers.map { _1.stop.success? }]).to match ["leader", include(":#{pid}:"), [true, true]]
  end

  it "is one of a supervisor's workers at a time, and never the supervisor" do
    supervisor = start_supervisor(lease: 4, setup: "#{hooks}Sidekiq::Oxide.leader?")
    first, = changes(1).first
    expect(await_workers(2)).to include(first)
    Process.kill("KILL", first)
    second, = changes(2).last
    expect(await_workers(3) - [first]).to include(second)
    expect([supervisor.stop.success?, holder]).to eq [true, nil]
    expect(changes(3).drop(2).first).to eq [second, "leader_lost", false]
  end

  it "costs no connection and no key until the app asks", :linux do
    worker = start_worker(setup: asking)
    threads = -> { Dir["/proc/#{worker.pid}/task/*/comm"].map { File.read(_1).chomp }.grep("oxide-leader") }
    push("Quick") && await_events("done")
    expect([holder, threads.call]).to eq [nil, []]
    eventually { ask }
    expect([holder, threads.call]).to match [include(":#{worker.pid}:"), ["oxide-leader"]]
  end

  it "reports a hook that raises, and runs one that is added late" do
    worker = start_worker(setup: <<~RUBY)
      Sidekiq::Oxide.on(:leader) { raise "boom" }
      #{hooks}
      class Late; include Sidekiq::Job; def perform = Sidekiq::Oxide.on(:leader) { note("role", "late") }; end
    RUBY
    changes(1)
    push("Late")
    expect([changes(2).map { _1[1] }, worker.log]).to match [%w[leader late], /Error in a :leader hook: boom/]
  end

  it "runs as docs/leader.md says" do
    hooks, claim = File.read(File.join(Sandbox::ROOT, "docs/leader.md"))[/^```ruby\n(.*?)^```/m, 1].split("\n\n")
    worker = start_worker(setup: hooks).tap { _1.await("Starting to report") }.tap(&:stop)
    expect([worker.log, script(claim)]).to match [/No longer reporting/, false]
  end

  it "is never a client, a monitor or a job's forked child" do
    expect(script("[Sidekiq::Oxide.leader?, (Sidekiq::Oxide.on(:quiet) {} rescue $!.message)]", setup: hooks))
      .to match [false, /:leader, :leader_lost or :job_end/]
    command("monitor", "--port", Ports.take.to_s, "-r", write("hook.rb", "Sidekiq::Oxide.on(:leader) { exit! }")).await("is active")
    worker = start_worker(setup: "#{hooks}class Forking < Asking; def perform = Process.wait(fork { super; exit! }); end")
    expect(changes(1)).to eq [[worker.pid, "leader", true]]
    push("Forking")
    expect(await_events("asked").first["id"]).to be false
  end
end
