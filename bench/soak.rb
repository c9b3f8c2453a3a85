# frozen_string_literal: true

require_relative "throughput"

# A long run with failing jobs mixed in, and every feature on.
class Soak < Suite
  READINGS = 10
  SETUP = "class Crashing < Noop; sidekiq_retry_in { 1 }; def perform(*) = raise('boom'); end"

  def soak
    trial do
      cron = write("cron.yml", "tick: { cron: '* * * * * *', class: Noop }")
      process = worker(true, setup: SETUP, metrics_port: port, cron_file: cron, env: own(Throughput::Sink.new).env)
      (1..READINGS).each do |reading|
        pace(20, @options[:minutes] * 60 / READINGS) { push_a_mix }
        report "Soak, minute #{figure(@options[:minutes] * reading.fdiv(READINGS))}", readings(process)
      end
    end
  end

  private

  def push_a_mix
    fill(95)
    push_raw(*Array.new(5) { payload("Crashing", retry: 1) })
  end

  def readings(process)
    jobs = metrics.sum { |name, value| name.start_with?("jobs_executed") ? value : 0 }
    counts = %w[task fd].map { Dir.children("/proc/#{process.pid}/#{_1}").size }
    "#{figure(jobs)} jobs, #{format("%.1f", rss(process))} MB, #{counts[0]} threads, #{counts[1]} descriptors, " \
      "#{redis.info("clients")["connected_clients"]} connections"
  end
end
