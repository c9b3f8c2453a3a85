# frozen_string_literal: true

require_relative "support/suite"

# Jobs a second, from a backlog. Stock gets fewer no-ops, so that both sides run for a few seconds.
class Throughput < Suite
  Run = Data.define(:rate, :redis_cpu, :allocations, :dropped)
  ARGUMENT = "x" * 40
  ACTIVE_JOB = <<~RUBY.freeze
    require #{File.join(ROOT, "spec/fixtures/active_jobs").inspect}
    class ActiveNoop < ActiveJob::Base; def perform(*); end; end
  RUBY

  # Takes spans and throws them away.
  class Sink < Collector
    def receive(request, _response) = request.body { nil }
  end

  def noop = row("No-op jobs") { drain(_1) }

  def noop_far = row("No-op jobs, Redis 1 ms away") { drain(_1, far: true) }

  def metrics_on = row("No-op jobs, metrics on", details: true) { drain(_1, metrics_port: port) }

  def released
    sides = pairs(sides: [:released, true]) { drain(_1, metrics_port: port).rate }
    compare("No-op jobs, metrics on, against the last release", "jobs/s", *sides, baseline: "released")
  end

  def metrics_far = row("No-op jobs, metrics on, Redis 1 ms away") { drain(_1, far: true, metrics_port: port) }

  def logging = row("No-op jobs, metrics on, default logging") { drain(_1, log: "info", scale: 0.7, metrics_port: port) }

  def tracing
    runs = row("No-op jobs, metrics on, every job traced") { |oxide| drain(oxide, metrics_port: port, env: own(Sink.new).env) }
    report "  spans dropped in each run", runs.map { figure(_1.dropped) }.join(", ")
    trial do
      worker(true, metrics_port: port, env: own(Sink.new).env.except("OTEL_BSP_SCHEDULE_DELAY"))
      pace(100, 10) { fill(100) }
      eventually { job_metric("jobs_success_total", "Noop") == 100_000 }
      report "  spans dropped at 10,000 jobs/s for 10 s", figure(dropped_spans)
    end
  end

  def active_job
    data = { job_class: "ActiveNoop", job_id: "1", arguments: [ARGUMENT], executions: 0, exception_executions: {}, locale: "en" }
    job = payload("ActiveJob::QueueAdapters::SidekiqAdapter::JobWrapper", data, wrapped: "ActiveNoop")
    row("Active Job no-ops") { drain(_1, job:, count: 30_000, setup: ACTIVE_JOB) }
  end

  def rails
    setup = "require 'rails'; require 'sidekiq/rails'; require #{File.join(ROOT, "examples/rails_app/config/environment").inspect}"
    row("No-op jobs inside Rails' executor") { drain(_1, setup:, scale: 0.3, enabled: _1) }
  end

  def sleeping = row("Jobs that sleep 5 ms") { drain(_1, job: payload("Napping"), count: 4000) }

  def computing = row("Jobs that compute for 1 to 2 ms") { drain(_1, job: payload("Computing"), count: 2000) }

  def sizes
    [2, 4, 8].each { |processes| row("No-op jobs, #{processes} processes", few, details: true) { drain(_1, processes:, scale: 2) } }
    row("No-op jobs, 385 queues of equal weight", few, details: true) { drain(_1, queues: MANY_QUEUES, scale: 0.5) }
    row("No-op jobs, a backlog ten times the usual", few, details: true) { drain(_1, behind: 2_000_000) }
    row("No-op jobs, payloads ten times the usual", few, details: true) { drain(_1, job: payload("Noop", "x" * 1800), scale: 0.5) }
  end

  def slow_jobs
    [0.005, 0.1].each do |seconds|
      job = payload("Napping", seconds)
      row("Jobs that sleep #{figure(seconds * 1000)} ms, 8 processes", few, details: true) { drain(_1, job:, processes: 8, count: (400 / seconds).round) }
    end
  end

  private

  def row(title, count = @options[:pairs], details: false, &)
    sides = pairs(count, &)
    compare(title, "jobs/s", *sides.map { _1.map(&:rate) })
    compare("  Redis CPU", "us a job", *sides.map { |runs| runs.map { _1.redis_cpu * 1e6 } }) if details
    compare("  allocations", "objects a job", *sides.map { _1.map(&:allocations) }) if details && sides[0][0].allocations
    sides.last
  end

  # Times the jobs between two marks. Those before the first one warm YJIT up.
  def drain(oxide, job: payload("Noop", ARGUMENT), scale: 1, count: nil, far: false, processes: 1, queues: %w[default], behind: 0, env: {}, **)
    count ||= ((oxide ? 300_000 : 50_000) * scale * (far ? 0.4 : 1)).round
    staging = queues.map { "staged:#{_1}" }
    [count / 4, count].each do |jobs|
      fill(jobs, job, queues: staging)
      push("Mark", queue: staging.first)
    end
    fill(behind + (count / 4), job, queues: staging)
    env = env.merge("REDIS_URL" => measured_distant_url) if far
    workers(processes, oxide, queues: queues.one? ? queues : queues.map { "#{_1},1" }, env:, **)
    release(queues)
    measure(queues, count, processes)
  end

  # The processes have booted by now, so all of them get a share.
  def release(queues) = redis.call("EVAL", "for _, name in ipairs(ARGV) do redis.call('RENAME', 'queue:staged:' .. name, 'queue:' .. name) end", 0, *queues)

  # The rate is Redis's count of jobs taken, since a mark shows the progress of its own queue only.
  def measure(queues, count, processes)
    samples = [1, 2].map do |marks|
      await_events("mark", marks, 120)
      [now, backlog(queues), redis.cpu_seconds]
    end
    seconds, taken, cpu = samples.transpose.map { |first, last| (last - first).abs }
    allocations = events("mark").map { _1["allocated"] }.then { |first, last| (last - first).fdiv(count) } if processes == 1 && queues.one?
    Run.new(taken / seconds, cpu / taken, allocations, @port && @resources.any?(Sink) && dropped_spans)
  end

  def dropped_spans
    metrics.fetch('oxide_telemetry_dropped_total{kind="span"}')
  rescue Errno::ECONNREFUSED
    nil
  end

  def measured_distant_url = distant_url.tap { |url| report_distance(RedisClient.new(url:)) unless @distance_reported }

  def report_distance(client)
    trips = Array.new(200) { now.then { |began| client.call("PING") && (now - began) } }
    report "A round trip through the delay proxy", "#{figure(median(trips) * 1000)} ms"
    @distance_reported = true
  end
end
