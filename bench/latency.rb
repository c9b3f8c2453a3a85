# frozen_string_literal: true

require_relative "support/suite"

# How long things wait.
class Latency < Suite
  def fairness
    sides = pairs do |oxide|
      fill(20_000)
      push("Probe")
      fill(oxide ? 250_000 : 40_000)
      push("Report")
      worker(oxide)
      await_events("report", 1, 120).first["id"]
    end
    compare("Wake delay of a thread in a no-op flood, median", "ms", *milliseconds(sides, 0.5))
    compare("  99th percentile", "ms", *milliseconds(sides, 0.99))
  end

  def pickup
    [%w[default], MANY_QUEUES].each do |queues|
      sides = pairs(few) do |oxide|
        worker(oxide, queues:)
        pace(50, 4) { queues.sample.then { |queue| redis.call("LPUSH", "queue:#{queue}", payload("Timed", Time.now.to_f, queue:)) } }
        push("Report", queue: queues.last)
        await_events("report").first["id"]
      end
      compare("Enqueue to start when idle, #{queues.size} queues, median", "ms", *milliseconds(sides, 0.5))
      compare("  99th percentile", "ms", *milliseconds(sides, 0.99))
    end
  end

  def scrape
    trial do
      worker(true, metrics_port: port)
      fill(10, payload("Computing", 1_000_000))
      eventually { job_metric("running_job_runtime_seconds", "Computing")&.> 1 }
      report "Scrape while ten threads compute", scrapes
      redis.kill
      report "  and while Redis is down too", scrapes
    end
  end

  def waiter
    [25_000, 50_000, 100_000].each do |count|
      trial do
        waiting = start_script(<<~RUBY, setup: APP, env: { "RUBY_YJIT_ENABLE" => "1" })
          tracker = Sidekiq::Oxide::JobWaiter.track { Noop.perform_bulk(Array.new(#{count - 1}) { [] }); Gated.perform_async(1) }
          note("pushed")
          began = nil
          tracker.result(120) do |progress|
            began ||= realtime
            note("others_done", realtime - began) if progress.finished_count == #{count - 1}
          end
          realtime
        RUBY
        await_events("pushed")
        worker(true)
        seconds = await_events("others_done").first["id"]
        open_gate
        delay = finish(waiting) - events("done").first["at"]
        report "Waiting on #{figure(count)} jobs", "#{figure(seconds)} s, and back #{figure(delay * 1000)} ms after the last"
      end
    end
  end

  private

  def scrapes
    times = Array.new(200) { now.then { |began| get("/metrics") && ((now - began) * 1000) } }
    "median #{figure(median(times))} ms, slowest #{figure(times.max)} ms"
  end
end
