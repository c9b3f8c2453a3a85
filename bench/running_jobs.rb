# frozen_string_literal: true

require_relative "support/suite"

# How long the fleet takes to say what it is running.
class RunningJobRows < Suite
  # Ruby could not boot this many processes here, so one holds the cores of many. Each has a lease, threads and
  # connections of its own, and ten jobs.
  FLEET = <<~RUBY
    Process.setrlimit(:NOFILE, Process.getrlimit(:NOFILE).last)
    instance = Sidekiq::Oxide.const_get(:Core)::Instance.current
    fetch = { lease: 600, max_recoveries: 3, idle_backoff: 0.04, capsules: [] }
    cores = Array.new(size) do |index|
      settings = { identity: "bench:\#{index}", redis: instance.redis_settings.to_h, fetch:, dead_set: { timeout: 60, max_jobs: 1 } }
      Sidekiq::Oxide.const_get(:Native)::Worker.start(instance.process, JSON.generate(settings))
    end
    cores.product([*1..10]) { |core, jid| core.watchdog.adopt("default", JSON.generate(class: "Noop", jid: jid.to_s)) }
    note("ready")
    await_gate
  RUBY
  LISTINGS = <<~RUBY
    Array.new(6) do
      began = realtime
      listing = Sidekiq::Oxide.const_get(:Running)::Jobs.list
      [((realtime - began) * 1000).round, listing.jobs.size]
    end
  RUBY

  def running_jobs
    [10, 500].each do |size|
      trial do
        start_script("size = #{size}\n#{FLEET}")
        await_events("ready", 1, 120)
        times, counts = script(LISTINGS, setup: APP).transpose
        report "Listing #{size * 10} jobs on #{size} workers", "#{times.first} ms at first, then #{median(times.drop(1))} ms; #{counts.min} listed"
      end
    end
  end
end
