# frozen_string_literal: true

RSpec.describe "The supervisor" do
  include Supervising

  describe "at boot" do
    it "loads the app once, and forks ordinary workers with their own identities, hooks and working sets" do
      supervisor = start_supervisor("-c", 1, processes: 3, setup: <<~RUBY)
        Sidekiq::CLI.instance.identity
        Sidekiq::Oxide.before_fork { note("before") }
        Sidekiq::Oxide.after_fork { |index| note("after", index) }
        config.on(:startup) { note("startup") }
      RUBY
      workers = await_workers(3)
      expect([pids("load"), pids("before")]).to all(eq([supervisor.pid]))
      expect([pids("after"), pids("startup"), children_of(supervisor.pid)]).to all(match_array(workers))
      expect(ids("after")).to contain_exactly(0, 1, 2)

      identities = eventually { redis.call("SMEMBERS", "processes").then { _1 if _1.size == 3 } }
      expect(identities.map { _1.split(":")[1].to_i }).to match_array(workers)
      expect(redis.call("ZRANGE", "oxide:v1:leases", 0, -1)).to match_array(identities)
      3.times { |id| push("Gated", id) && await_events("start", id + 1) }
      expect([pids("start").sort, jobs_in_working_sets]).to eq [workers.sort, 3]
    end

    it "changes nothing with one process and no max_memory" do
      worker = start_worker(setup: "Sidekiq::Oxide.before_fork { note('hook') }; Sidekiq::Oxide.after_fork { note('hook') }", processes: 1)
      expect([children_of(worker.pid), events("hook")]).to eq [[], []]
      expect(worker.log).not_to match(/supervis|Forking/)
    end

    it "forks nothing when the gem is off" do
      expect(children_of(start_worker(processes: 2, enabled: false).pid)).to be_empty
    end

    it "follows the cores that it may use, with auto", :linux do
      skip "this machine has one core" if Etc.nprocessors < 2
      cores = File.read("/proc/self/status")[/Cpus_allowed_list:\s+(\S+)/, 1].split(",").flat_map { Range.new(*_1.split("-").map(&:to_i).minmax).to_a }
      env = { "SIDEKIQ_OXIDE_PROCESSES" => "auto", "SIDEKIQ_OXIDE_MAX_MEMORY" => "1000" }
      counts = [1, 2].map do |count|
        spawn_child(program("taskset"), "-c", cores.first(count).join(","), RbConfig.ruby, Sandbox::SIDEKIQ, "-r", app_file("", oxide: true), env:)
          .await(/Forking \d+/)
      end
      expect(counts).to eq ["Forking 1", "Forking 2"]
    end

    it "forks with no native thread and shares no connection, though the app used both kinds as it loaded", :linux do
      collector = own(Collector.new)
      setup = <<~RUBY
        LIMITER = Sidekiq::Oxide::Limiter.concurrent("partner", 5)
        def use_redis = LIMITER.within_limit { note("client", Sidekiq.redis { _1.call("CLIENT", "ID") }) }
        use_redis
        Quick.perform_async
        sleep 0.01 until native_threads.size == 2 # A thread names itself.
        note("threads", native_threads.sort)
        config.on(:startup) { use_redis }
      RUBY
      start_supervisor(setup:, metrics_port: port, env: collector.env.merge("OTEL_METRICS_EXPORTER" => "otlp"))
      Process.kill("KILL", await_workers(2).first)
      await_workers(3)
      expect([ids("threads"), ids("fork")]).to eq [[%w[oxide-metrics oxide-traces]], [[], [], []]]
      expect(ids("client").uniq.size).to eq 4
    end

    {
      "the app raises" => "raise 'no database'",
      "a before_fork hook raises" => "Sidekiq::Oxide.before_fork { raise 'no database' }",
      "an after_fork hook raises" => "Sidekiq::Oxide.after_fork { raise 'no database' }",
      "a library's own fork hook raises" => "Process.singleton_class.prepend(Module.new { def _fork = super.nonzero? || raise(Errno::EIO, 'no database') })",
      "one worker's startup hook raises" => "Sidekiq::Oxide.after_fork { |index| config.on(:startup) { raise 'no database' if index == 1 } }"
    }.each do |cause, setup|
      it "exits non-zero, and leaves no worker, when #{cause}" do
        supervisor = launch_supervisor(setup:)
        expect(supervisor.wait.exitstatus).to eq 1
        expect(supervisor.log).to include "no database"
        expect(events("fork").size).to be <= 2
        expect(pids("boot").select { running?(_1) }).to be_empty
      end
    end

    it "exits as stock does when Redis cannot be reached" do
      env = { "REDIS_URL" => "redis://127.0.0.1:#{Ports.take}" }
      expect(launch_supervisor(env:).wait.exitstatus).to eq(launch(oxide: false, env:).wait.exitstatus).and eq 1
    end

    it "says that it is ignored in an embedded Sidekiq" do
      embedded = start_script("Sidekiq.configure_embed { _1.concurrency = 1 }.tap(&:run).stop; nil", env: { "SIDEKIQ_OXIDE_PROCESSES" => "2" })
      finish(embedded)
      expect(embedded.log).to include "processes and max_memory are ignored"
    end
  end

  describe "when a worker dies" do
    it "returns its jobs without waiting for the lease, replaces it, and says how it died" do
      supervisor = start_supervisor("-c", 1, lease: 3600, setup: "Sidekiq::Oxide.after_fork { note('after', _1) }")
      jid = push("Gated", 1)
      victim = await_events("start").first["pid"]
      eventually { redis.call("SCARD", "processes") == 2 }
      Process.kill("KILL", victim)

      expect(await_events("start", 2).last["pid"]).not_to eq victim
      successor = await_workers(3).last
      expect(events("after").select { [victim, successor].include?(_1["pid"]) }.map { _1["id"] }.uniq.size).to eq 1
      supervisor.await(/Recovered .*#{jid}/)
      expect(supervisor.log).to include "Worker #{victim} was killed by signal 9 (SIGKILL)"
      expect(redis.call("SMEMBERS", "processes").grep(/:#{victim}:/)).to be_empty
      open_gate
      expect(supervisor.stop).to be_success
    end

    it "hears Redis's replies through a stream of signals, and still gives up on a silent Redis" do
      proxy = own(FaultProxy.new(redis.port))
      supervisor = start_supervisor("-c", 1, lease: 3600, env: { "REDIS_URL" => proxy.url })
      jid = push("Gated", 1)
      victim = await_events("start").first["pid"]
      proxy.latency = 0.02
      Process.kill("KILL", victim)
      eventually { supervisor.signal("CHLD").log.match?(/Recovered .*#{jid}/) }

      victim = await_events("start", 2).last["pid"]
      proxy.silent = true
      Process.kill("KILL", victim)
      eventually { supervisor.signal("CHLD").log.include?("come back only when its lease ends") }
      expect(supervisor.log.scan("Recovered").size).to eq 1
    end

    it "frees its elected roles at once" do
      start_supervisor(processes: 1, max_memory: 1000, lease: 3600, metrics_port: port, setup: "Sidekiq::Oxide.on(:leader) { note('leader') }")
      holders = -> { redis.call("MGET", *%w[scheduler sampler leader].map { "oxide:v1:seat:#{_1}" }).compact }
      victim = await_events("leader").first["pid"]
      eventually { holders.call.size == 3 }
      Process.kill("KILL", victim)
      successor = await_workers(2).last
      expect(holders.call.grep(/:#{victim}:/)).to be_empty
      expect(await_events("leader", 2).last["pid"]).to eq successor
    end

    it "backs off in a crash loop, and buries the job that causes it" do
      push("Killer", 1)
      supervisor = launch_supervisor(processes: 1, max_memory: 1000, lease: 3600)
      await_events("death")
      expect([ids("start").size, entries("dead").size]).to eq [4, 1]
      expect(supervisor.log.scan(/the next one starts in (\S+) s/).flatten).to eq %w[0.25 0.5 1]
      starts = events("start").map { _1["at"] }
      expect(starts.last - starts.first).to be >= 0.75
    end

    it "buries only the job that kills every worker at once, as running out of a container's memory does", :linux do
      setup = <<~'RUBY'
        class Glutton < Quick
          def perform
            note("hog")
            await_gate("hog")
            File.read("/proc/#{Process.ppid}/task/#{Process.ppid}/children").split.map(&:to_i).sort_by { _1 == Process.pid ? 1 : 0 }.each { Process.kill("KILL", _1) }
          end
        end
      RUBY
      start_supervisor("-c", 1, processes: 3, lease: 3600, metrics_port: port, setup:)
      push_struck(3, "Glutton")
      await_events("hog")
      [1, 2].each { push_struck(3, "Gated", _1) }
      eventually { metrics["oxide_held_jobs"] == 2 }
      expect(ids("start")).to be_empty

      open_gate
      open_gate("hog")
      eventually { ids.uniq.size == 2 && entries("dead").any? }
      expect(entries("dead").map { _1["class"] }).to eq %w[Glutton]
    end

    it "replaces a worker that hangs as it boots" do
      supervisor = launch_supervisor("-t", 1, processes: 1, max_memory: 1000, metrics_port: port, setup: "config.on(:startup) { await_gate }")
      supervisor.await(/Killing worker \d+, which has not booted after/)
      open_gate
      push("Quick", 1)
      await_events("done")
      expect(metrics['oxide_supervised_worker_exits_total{cause="stuck"}']).to eq 1
    end

    it "exits non-zero once no worker is left and none can boot" do
      supervisor = start_supervisor(processes: 1, max_memory: 1000, setup: "config.on(:startup) { exit 7 if gate_open?('broken') }")
      open_gate("broken")
      Process.kill("TERM", await_workers(1).first)
      expect(supervisor.wait(60).exitstatus).to eq 7
      expect(supervisor.log.scan("exited with status 7 before it had booted").size).to eq 5
    end

    it "tries again to return its jobs before it exits" do
      proxy = own(FaultProxy.new(redis.port))
      supervisor = start_supervisor(processes: 1, max_memory: 1000, lease: 3600, env: { "REDIS_URL" => proxy.url })
      push("Gated", 1)
      victim = await_events("start").first["pid"]
      supervisor.signal("TSTP")
      await_events("quiet")
      proxy.drop_next(:request, "HKEYS")
      Process.kill("KILL", victim)
      expect([supervisor.wait.exitstatus, proxy.sprung?, queued_ids]).to eq [137, true, [1]]
    end

    it "leaves the jobs to the lease while Redis is away, and goes on" do
      proxy = own(FaultProxy.new(redis.port))
      supervisor = start_supervisor("-c", 1, lease: 2, env: { "REDIS_URL" => proxy.url })
      push("Gated", 1)
      victim = await_events("start").first["pid"]
      proxy.silent = true
      Process.kill("KILL", victim)
      supervisor.await("come back only when its lease ends")
      proxy.silent = false
      proxy.cut
      open_gate
      await_events("done", 1, 60)
      await_workers(3)
    end
  end

  it "tells systemd when all workers are ready and when it stops, and nothing of single workers" do
    socket = Socket.new(:UNIX, :DGRAM).tap { _1.bind(Addrinfo.unix(File.join(dir, "notify"))) }
    messages = []
    heard = -> { messages.tap { messages << socket.recv(100) while socket.wait_readable(0) } }
    supervisor = launch_supervisor(setup: "Sidekiq::Oxide.after_fork { await_gate if _1 == 1 }",
                                   env: { "NOTIFY_SOCKET" => File.join(dir, "notify"), "WATCHDOG_USEC" => "1000000" })
    first = await_workers(1).first
    eventually { heard.call.include?("WATCHDOG=1") }
    expect(heard.call.uniq).to eq ["WATCHDOG=1"]

    open_gate
    eventually { heard.call.include?("READY=1") }
    Process.kill("TERM", first)
    await_workers(3)
    expect(heard.call - ["WATCHDOG=1"]).to eq ["READY=1"]
    expect(supervisor.stop).to be_success
    expect(heard.call - ["WATCHDOG=1"]).to eq ["READY=1", "STOPPING=1"]
  ensure
    socket&.close
  end

  it "reaps orphans and obeys TERM as PID 1" do
    unshare = [program("unshare"), "--map-root-user", "--pid", "--fork", "--kill-child"]
    skip "this machine does not permit a PID namespace" unless system(*unshare, "true", err: File::NULL)
    app = app_file("#{fixture("supervised")}config.on(:startup) { system('(until [ -e gate ]; do sleep 0.1; done) &') }", oxide: true)
    outer = spawn_child(*unshare, RbConfig.ruby, Sandbox::SIDEKIQ, "-r", app, env: { "SIDEKIQ_OXIDE_PROCESSES" => "2" })
    outer.await("Ready, with")
    supervisor = children_of(outer.pid).first
    expect([pids("load"), children_of(supervisor).size]).to eq [[1], 4]

    open_gate
    eventually { children_of(supervisor).size == 2 }
    Process.kill("TERM", supervisor)
    expect(outer.wait).to be_success
    expect(events("quiet").size).to eq 2
  end
end
