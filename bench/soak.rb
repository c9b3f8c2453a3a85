# frozen_string_literal: true

require_relative "throughput"
require_relative "../spec/support/supervising"

# A long run with every feature on: a supervisor, its two workers and a client. It reports what each process holds as
# time passes, and fails if a job is lost or a worker is replaced.
class Soak < Suite
  include Supervising

  READINGS = 10
  OUTAGE_SECONDS = 2
  SECONDS_BETWEEN_OUTAGES = 30
  JOBS = "require #{File.expand_path("soak/jobs", __dir__).inspect}\n".freeze
  LEADER = "Sidekiq::Oxide.on(:leader) { note('leader') }\n"
  CRON = "tick: { cron: '* * * * * *', class: SoakRun::Plain, args: [cron] }"

  def soak
    trial do
      start_fleet
      began = now
      (1..READINGS).each do |reading|
        minute = @options[:minutes] * reading.fdiv(READINGS)
        operate
        cut_the_link_until(began + (minute * 60))
        report_reading(minute)
      end
      account
    end
  end

  private

  def start_fleet
    env = own(Throughput::Sink.new).env.merge("OTEL_METRICS_EXPORTER" => "otlp", "SIDEKIQ_OXIDE_ENCRYPTION_KEYS" => "1:#{SecureRandom.hex(32)}",
                                              "SIDEKIQ_OXIDE_RELIABLE_PUSH" => File.join(dir, "unsent"))
    @supervisor = launch_worker(true, setup: JOBS + LEADER, env:, processes: 2, max_memory: 512, stuck_after: 1, metrics_port: port,
                                      cron_file: write("cron.yml", CRON))
    @workers = await_workers(2)
    @link = own(FaultProxy.new(redis.port))
    @client = start_script("SoakRun::Client.new(#{@link.url.inspect}).run_until(#{File.join(dir, "gate").inspect})",
                           setup: "#{APP}require #{File.expand_path("soak/client", __dir__).inspect}", env:)
  end

  def cut_the_link_until(deadline)
    while now < deadline
      @link.silent = true
      sleep OUTAGE_SECONDS
      @link.silent = false
      @link.cut
      metrics
      sleep (deadline - now).clamp(0, SECONDS_BETWEEN_OUTAGES)
    end
  end

  def operate
    commands = [%w[status], %w[jobs --backtrace], %w[discard --set dead --yes]].map { command(*_1) }
    commands.each { abort "A command failed:\n#{_1.log}" unless _1.wait.success? }
  end

  def report_reading(minute)
    abort "The client has ended:\n#{@client.last_words}" unless @client.alive?

    report "Soak, minute #{figure(minute)}", "#{figure(total("jobs_executed_total"))} jobs; #{redis_holdings}"
    { "supervisor" => @supervisor.pid, "worker 1" => @workers[0], "worker 2" => @workers[1], "client" => @client.pid }.each do |name, pid|
      report "  #{name}", running?(pid) ? holdings(pid) : "gone"
    end
  end

  def total(name, label = "") = metrics.sum { |key, value| key.start_with?(name) && key.include?(label) ? value : 0 }

  def holdings(pid)
    threads, descriptors = %w[task fd].map { Dir.children("/proc/#{pid}/#{_1}").size }
    "#{format("%.1f", File.read("/proc/#{pid}/status")[/VmRSS:\s*(\d+)/, 1].to_i / 1024.0)} MB, #{threads} threads, #{descriptors} descriptors"
  end

  def redis_holdings
    keys, expiring = redis.info("keyspace")["db0"].scan(/\d+/).map(&:to_i)
    "Redis has #{keys} keys, #{keys - expiring} without expiry, #{figure(redis.info("memory")["used_memory"].to_i / 1e6)} MB, " \
      "#{redis.info("clients")["connected_clients"]} connections"
  end

  def account
    open_gate
    noops = finish(@client)
    command("resume", "--class", "SoakRun::Paused").wait
    lost = -> { redis.call("SCARD", "soak:owed") + [noops - total("jobs_success_total", '"Noop"'), 0].max }
    begin
      eventually(60) { lost.call.zero? }
    rescue Waiting::TimedOut
      abort "The soak lost #{lost.call} jobs:\n#{@supervisor.last_words}"
    end
    abort "A worker was replaced:\n#{@supervisor.last_words}" unless pids("boot") == @workers
    report "  at the end", "#{noops} no-ops pushed and #{total("jobs_success_total", '"Noop"').to_i} run, no other job lost, " \
                           "no worker replaced, #{events("leader").size} leader(s) elected"
  end
end
