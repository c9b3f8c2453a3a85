# frozen_string_literal: true

require_relative "throughput"
require_relative "soak/holdings"
require_relative "soak/ledger"
require_relative "soak/steps"
require_relative "../spec/support/database_server"
require_relative "../spec/support/supervising"

# A long run with every feature on: a supervisor, its two workers and a client, on PostgreSQL and a Redis with a replica.
# It reports what each process holds as time passes, and fails if a job is lost or a worker crashes or bloats.
class Soak < Suite
  include Supervising

  MOST_READINGS = 20
  OUTAGE_SECONDS = 2
  SECONDS_BETWEEN_OUTAGES = 30
  # The machine may be busy with other work.
  PATIENCE = 180
  MOST_JOBS_NAMED = 20
  CRON = "tick: { cron: '* * * * * *', class: SoakRun::Plain, args: [cron] }"
  # The history is small, so that it is full within minutes.
  SETTINGS = { processes: 2, max_memory: 512, refork_after: 100, trim_memory: true, max_concurrency: 50, history: 4, stuck_after: 1,
               log_args: true, time_slice: true }.freeze
  COMMANDS = [%w[status], %w[jobs --backtrace], %w[keys], %w[find --class SoakRun::Dying], %w[failures], %w[discard --set dead --yes]].freeze

  def soak
    trial do
      @steps = SoakRun::Steps.new
      start_fleet
      began = now
      readings = @options[:minutes].ceil.clamp(1, MOST_READINGS)
      (1..readings).each do |reading|
        minute = @options[:minutes] * reading.fdiv(readings)
        operate
        cut_the_link_until(began + (minute * 60))
        report_reading(minute)
      end
      account
    end
  end

  private

  def source(name) = "require #{File.expand_path("soak/#{name}", __dir__).inspect}\n"

  def start_fleet
    redis.call("CONFIG", "SET", "repl-diskless-sync-delay", 0)
    @replica = start_redis("--replicaof", "127.0.0.1", redis.port)
    @link = own(FaultProxy.new(redis.port))
    env = shared_env
    setup = "#{source("app")}ActiveRecord::Base.with_connection { Sidekiq::Oxide::Outbox.create_table(_1) }"
    @supervisor = launch_worker(true, queues: %w[default later], setup:, env:, metrics_port: port, cron_file: write("cron.yml", CRON), **SETTINGS)
    @client = start_script("SoakRun::Client.new(#{@link.url.inspect}).run", setup: source("client"), env:)
    eventually(PATIENCE) { ensure_alive.then { events("boot").size >= SETTINGS[:processes] } }
    open_gate("start")
  end

  def shared_env
    database = own(PostgresServer.new(program("postgres"), "-c", "fsync=off")).create_database
    { "DATABASE_URL" => "#{database}?checkout_timeout=60", "OTEL_EXPORTER_OTLP_ENDPOINT" => own(Throughput::Sink.new).url,
      "OTEL_METRICS_EXPORTER" => "otlp", "SIDEKIQ_OXIDE_ENCRYPTION_KEYS" => "1:#{SecureRandom.hex(32)}",
      "SIDEKIQ_OXIDE_RELIABLE_PUSH" => File.join(dir, "unsent"), "SIDEKIQ_OXIDE_WAIT_FOR_REPLICAS" => "1" }
  end

  def ensure_alive = [@supervisor, @client].each { abort "A process has ended:\n#{_1.last_words}" unless _1.alive? }

  def cut_the_link_until(deadline)
    while now < deadline
      @link.silent = true
      sleep OUTAGE_SECONDS
      @link.silent = false
      @link.cut
      @steps.run("scrape") { metrics }
      sleep (deadline - now).clamp(0, SECONDS_BETWEEN_OUTAGES)
    end
  end

  def operate = COMMANDS.each { |words| @steps.run(words.first) { run_command(*words) } }

  def run_command(*) = command(*).then { _1.wait(PATIENCE).success? || raise(_1.log) }

  def report_reading(minute)
    ensure_alive
    jobs = @steps.run("scrape") { "#{figure(total("jobs_executed_total"))} jobs run, #{redis.call("SCARD", SoakRun::Ledger::OWED)} owed" }
    report "Soak, minute #{figure(minute)}", jobs
    @steps.run("reading") do
      processes.each { |name, pid| report "  #{name} (#{pid})", SoakRun::Holdings.of_process(pid) }
      { "Redis" => redis, "its replica" => @replica }.each { |name, server| report "  #{name}", SoakRun::Holdings.of_redis(server) }
      report "  its commonest keys", SoakRun::Holdings.commonest_keys(redis)
    end
  end

  # A worker that is forked again has a new pid, and begins with all that the warm one held.
  def processes
    names = events("forked").to_h { [_1["pid"], "worker #{_1["id"] + 1}"] }
    children = children_of(@supervisor.pid).map { [names.fetch(_1, "template"), _1] }
    [["supervisor", @supervisor.pid], *children.sort, ["client", @client.pid]]
  end

  def total(name, label = //) = metrics.sum { |key, value| key.start_with?(name) && key.match?(label) ? value : 0 }.to_i

  def patiently(name, &) = eventually(PATIENCE) { @steps.run(name, &) }

  def account
    open_gate("stop")
    client = eventually(PATIENCE) { ensure_alive.then { events("stopped").first } }
    [%w[--class SoakRun::Paused], %w[later]].each { |what| patiently("resume") { run_command("resume", *what) } }
    lost = drain(client["doubtful"])
    troubled = client["troubled"].merge(@steps.troubled)
    troubled.each { |name, counts| report "  #{name} raised #{counts["raised"]} times, and worked #{counts["worked"]}", counts["error"] }
    report "At the end", "#{client["pushed"]} jobs accounted for, #{lost.size} lost, #{client["doubtful"].size} left out as their step raised; " \
                         "#{events("boot").size} workers booted, #{events("leader").size} leader(s) elected"
    faults = faults_of(lost, troubled)
    abort ["The soak failed:", *faults, @supervisor.last_words].join("\n") if faults.any?
  end

  # Returns the ids that stay owed.
  def drain(doubtful)
    owed = -> { redis.call("SMEMBERS", SoakRun::Ledger::OWED) - doubtful }
    patiently("drain") { make_due("retry").then { owed.call.empty? } }
    []
  rescue Waiting::TimedOut
    patiently("drain", &owed)
  end

  def faults_of(lost, troubled)
    exits = patiently("scrape") { total("oxide_supervised_worker_exits_total", /crashed|memory|stuck/) }
    [*lost.first(MOST_JOBS_NAMED).map { "lost: #{_1}" },
     *patiently("reading") { redis.call("SMEMBERS", SoakRun::Ledger::WRONG) }.first(MOST_JOBS_NAMED),
     *troubled.filter_map { |name, counts| "#{name} never worked" if counts["worked"].zero? },
     *("#{exits} workers crashed, bloated or hung" if exits.positive?), *panics]
  end
end
