# frozen_string_literal: true

require_relative "throughput"

# The history's cost and its look-ups, beside sidekiq-status where that gem can be loaded.
class HistoryRows < Throughput
  JOBS = Integer(ENV.fetch("HISTORY_JOBS", 1_000_000))
  STATUS_JOBS = [JOBS, 20_000].min
  STATUS = "require #{File.join(ROOT, "spec/fixtures/plugins/sidekiq_status").inspect}\nNoop.include(Sidekiq::Status::Worker)\n".freeze
  CLOCK = "Process.clock_gettime(Process::CLOCK_MONOTONIC)"

  def history_rate
    count = [JOBS, 300_000].min
    rates = pairs(sides: ["off", 256]) { |history| drain(true, count:, history:).rate }
    compare("No-op jobs with the history", "jobs/s", *rates, baseline: "without")
    needs_status
    rate = trial { drain(true, count: STATUS_JOBS, setup: STATUS).rate }
    report "  with sidekiq-status instead", "#{figure(rate)} jobs/s: #{format("%.2f", rate / median(rates.first))}x"
  end

  def history_size
    trial do
      jid = run_jobs(JOBS, history: 256)
      bytes = redis.call("KEYS", "oxide:v1:history:*").sum { redis.call("MEMORY", "USAGE", _1, "SAMPLES", 0) }
      report "Redis's memory for #{figure(JOBS)} ended jobs", "#{figure(bytes.fdiv(JOBS))} bytes a job"
      look_up("by jid", "Sidekiq::Oxide.job(#{jid.inspect}).state == :succeeded")
      look_up("by an argument", "Sidekiq::Oxide.search(arg: 'order-0').map(&:jid) == [#{jid.inspect}]")
      look_up("of an unknown jid", "Sidekiq::Oxide.job('nobody').state == :unknown")
    end
    needs_status
    trial { status_size }
  end

  private

  def needs_status = $LOAD_PATH.resolve_feature_path("sidekiq-status") || skip("sidekiq-status is not installed")

  # Returns the first job's jid.
  def run_jobs(count, **)
    running = worker(true, **)
    jids = (0...count).each_slice(5000).map do |numbers|
      eventually(120) { backlog(%w[default]) < 50_000 }
      numbers.map { payload("Noop", "order-#{_1}") }.tap { push_raw(*_1) }.then { JSON.parse(_1.first)["jid"] }
    end
    eventually(120) { backlog(%w[default]).zero? && jobs_in_working_sets.zero? }
    running.stop
    jids.first
  end

  def look_up(title, check)
    redis.call("CONFIG", "SET", "slowlog-log-slower-than", 50, "slowlog-max-len", 100_000)
    redis.call("SLOWLOG", "RESET")
    seconds = script("Array.new(9) { began = #{CLOCK}; #{check} or abort; #{CLOCK} - began }")
    longest = redis.call("SLOWLOG", "GET", -1).map { _1[2] }.max.to_f / 1000
    report "  a look-up #{title}", "#{figure(median(seconds) * 1000)} ms; the longest Redis command #{figure(longest)} ms"
  end

  # It keeps a job's class and arguments at the push, and can find a job only by its jid.
  def status_size
    worker(true, setup: STATUS)
    script("#{STATUS_JOBS}.times { Noop.perform_async(\"order-\#{_1}\") }", setup: APP + STATUS)
    eventually(120) { backlog(%w[default]).zero? && jobs_in_working_sets.zero? }
    bytes = redis.call("KEYS", "sidekiq:status*").sum { redis.call("MEMORY", "USAGE", _1, "SAMPLES", 0) }
    report "  with sidekiq-status instead", "#{figure(bytes.fdiv(STATUS_JOBS))} bytes a job"
  end
end
