# frozen_string_literal: true

RSpec.describe "refork_after", :linux do
  include Supervising

  def start_reforking(*, setup: "", **) = start_supervisor(*, setup: fixture("refork") + setup, refork_after: 2, **)

  def await_template(supervisor, count = 1)
    eventually { supervisor.log.scan(/forked from template (\d+)/).flatten[count - 1] }.to_i
  end

  def warm_starts = events("startup").select { _1["id"].positive? }

  # Once the workers that were forked cold have all exited.
  def await_warm_workers(count)
    eventually { warm_starts.size >= count && (pids("startup") - warm_starts.map { _1["pid"] }).none? { running?(_1) } }
    warm_starts.map { _1["pid"] }.each { |pid| eventually { pids("boot").include?(pid) } }
  end

  it "replaces every worker with a fork of a warm one, which is supervised like any other" do
    supervisor = start_reforking("-c", 2, metrics_port: port, max_concurrency: 8, time_slice: true, history: 1, reliable_push: true,
                                          setup: "Sidekiq::Oxide.after_fork { note('index', _1) }")
    push_many("Warming", 1..4)
    template = await_template(supervisor)
    workers = await_warm_workers(2)
    expect(warm_starts.map { _1.values_at("quiet", "parent") }).to eq [[nil, supervisor.pid]] * 2
    expect(ids("index").last(2)).to contain_exactly(0, 1)
    leases = redis.call("ZRANGE", "oxide:v1:leases", 0, -1)
    expect(leases.map { _1.split(":")[1].to_i }).to match_array(workers)
    eventually { (leases - redis.call("SMEMBERS", "processes")).empty? }
    expect(metrics).to include("oxide_supervised_warm_workers" => 2, %(oxide_supervised_worker_exits_total{cause="crashed"}) => 0)

    push("Gated", "killed")
    Process.kill("KILL", await_events("start").first["pid"])
    await_events("start", 2)
    await_warm_workers(3)
    supervisor.await(/Worker \d+ was killed by signal 9/)

    Process.kill("KILL", template)
    supervisor.await("Template #{template} was killed by signal 9 (SIGKILL). Workers are forked cold")
    open_gate
    await_events("done", 5)
    starts = events("startup").size
    Process.kill("TERM", warm_starts.last["pid"])
    expect(await_events("startup", starts + 1).last["id"]).to eq 0

    await_workers(starts + 1)
    expect(supervisor.stop).to be_success
    expect([ids, redis.call("GET", "stat:processed"), own_keys.grep(/working|leases/)]).to match [contain_exactly(1, 2, 3, 4, "killed"), "5", []]
    # A hook that a startup hook adds belongs to that worker alone.
    expect(events("shutdown") + events("leader") + events("job_end")).to all(satisfy { _1["id"] == _1["pid"] })
    expect([events("shutdown").size, ids("handlers").uniq]).to eq [starts, [2]]
  end

  it "interrupts no job and keeps its capacity meanwhile, forks again once the saving has faded, and ends with the supervisor" do
    supervisor = start_reforking("-c", 2, processes: 1, max_memory: 2000, setup: <<~RUBY)
      config.on(:startup) { Thread.new { sleep 0.01 until Sidekiq::Oxide.const_get(:Core)::Instance.current.server&.quiet?; note("retiring") } }
    RUBY
    push("Counting")
    first = await_events("iteration").first["pid"]
    push_many("Warming", 1..2)
    supervisor.await("Worker #{first} is warm")
    expect(events("startup").size).to eq 2
    await_events("retiring")
    push("Quick", "meanwhile")
    expect(await_events("done", 3).last["pid"]).not_to eq first
    open_gate
    older = await_template(supervisor)
    expect(events("iteration").map { _1.values_at("id", "pid") }).to eq [1, 2, 3].product([first])

    await_warm_workers(1)
    push("Leaky", 64)
    await_events("leak")
    push_many("Warming", 3..10)
    newer = await_template(supervisor, 2)
    eventually { warm_starts.last["id"] > 2 && !running?(older) }
    supervisor.signal("KILL")
    eventually { [newer, *pids("startup")].none? { running?(_1) } }
  end

  it "has no worker taken for one without the gem while it leaves a template, or for one without the setting" do
    supervisor = start_reforking("-c", 1, setup: "config.on(:shutdown) { await_gate }")
    eventually { redis.call("SCARD", "processes") == 2 }
    push_many("Warming", 1..4)
    await_template(supervisor)
    await_events("quiet")
    eventually { redis.call("SCARD", "processes") >= 4 }
    expect(script('[Sidekiq::Oxide.status["stock_workers"], Sidekiq::Oxide.doctor.map(&:problem).grep(/workers/)]')).to eq [[], []]
  end

  it "shares no connection to PostgreSQL or Redis and no pipe, even one that only a job has opened" do
    skip "this stack has no pg gem" if Gem::Specification.find_all_by_name("pg").empty?
    supervisor = start_reforking("-c", 1, env: { "DATABASE_URL" => create_database(:postgresql) }, setup: <<~RUBY)
      require "active_record"
      require "pg"
      ActiveRecord::Base.establish_connection
      LIMITER = Sidekiq::Oxide::Limiter.concurrent("partner", 5)
      class Querying < Warming
        def self.by_hand
          (@own ||= PG.connect(ENV["DATABASE_URL"])).exec("SELECT pg_backend_pid()").getvalue(0, 0).to_i
        rescue PG::ConnectionBad, PG::UnableToSend
          @own.reset
          retry
        end

        def self.helper
          (@pipe ||= IO.popen("while read line; do echo $$; done", "r+")).puts
          "helper \#{@pipe.readline}"
        rescue Errno::EPIPE
          @pipe = nil
          retry
        end

        def perform(id, gate)
          backends = [ActiveRecord::Base.with_connection { _1.select_value("SELECT pg_backend_pid()") }, self.class.by_hand, self.class.helper]
          LIMITER.within_limit { note("used", backends << "redis \#{Sidekiq.redis { _1.call("CLIENT", "ID") }}") }
          await_gate if gate
          super(id)
        end
      end
    RUBY
    3.times { push("Querying", _1, false) }
    template = await_template(supervisor)
    workers = await_warm_workers(2)
    2.times { push("Querying", _1, true) && await_events("used", _1 + 4) }
    expect(pids("used").last(2)).to match_array(workers)
    expect(events("used").group_by { _1["pid"] }.values.flat_map { |uses| uses.flat_map { _1["id"] }.uniq }.tally.values).to all(eq(1))

    tcp = File.readlines("/proc/net/tcp").map { "socket:[#{_1.split[9]}]" }
    open = [template, *workers].map { |pid| Dir["/proc/#{pid}/fd/*"].filter_map { File.readlink(_1) rescue nil } & tcp } # rubocop:disable Style/RescueModifier
    expect([open[0], open[1] & open[2], job_errors]).to all(be_empty)
  end

  {
    "cannot boot" => ["Sidekiq::Oxide.after_fork { raise 'not safe' if Seen.jobs > 0 }", "gave a worker that did not boot"],
    "fail" => ["Process.singleton_class.prepend(Module.new { def _fork = File.read('/proc/self/cmdline')['template'] ? raise(Errno::ENOMEM) : super })",
               "gave no worker"]
  }.each do |fault, (setup, message)|
    it "goes back to cold forks if the template's #{fault}, and names gems that are not safe to fork" do
      supervisor = start_reforking(processes: 1, max_memory: 2000, setup: "module GRPC; end\n#{setup}")
      push_many("Warming", 1..2)
      template = await_template(supervisor)
      supervisor.await(/Template #{template} #{message}.*forked cold/)
      last = await_workers(3).last
      eventually { children_of(supervisor.pid) == [last] }
      push("Quick")
      expect(await_events("done", 3).last["pid"]).to eq last
      expect([supervisor.stop.exitstatus, supervisor.log.scan("not safe to fork once it has used grpc").size]).to eq [0, 1]
    end
  end

  { "leaves a full heap where it is" => [1, 0], "compacts a heap that jobs have left mostly empty" => [100, 1] }.each do |behaviour, (step, more)|
    it behaviour do
      skip "this Ruby has no Process.warmup" unless Process.respond_to?(:warmup)
      start_reforking(processes: 1, max_memory: 2000, env: { "RUBY_DISABLE_WARMUP" => nil }, setup: <<~RUBY)
        config.on(:startup) { note("compactions", GC.stat(:compact_count)) }
        class Keeping < Warming
          KEPT = []
          def perform(id) = super.then { KEPT << Array.new(2_000_000) { Object.new }.select.with_index { |_, at| at % #{step} == 0 } if id == 1 }
        end
      RUBY
      push_many("Keeping", 1..2)
      await_warm_workers(1)
      expect(ids("compactions").values_at(0, -1)).to eq [1, 1 + more]
    end
  end

  it "says that it is ignored without a supervisor" do
    expect(start_worker(refork_after: 5).log).to include "refork_after is ignored"
  end
end
