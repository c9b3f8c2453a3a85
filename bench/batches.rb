# frozen_string_literal: true

require_relative "support/suite"

# Batches. Where SIDEKIQ_BATCH_LIB has the load path of the sidekiq-batch gem, stock with that gem runs too.
class BatchRows < Suite
  JOBS = "require #{File.expand_path("support/batch_jobs", __dir__).inspect}\n".freeze
  SIDEKIQ_BATCH = "$LOAD_PATH << ENV.fetch('SIDEKIQ_BATCH_LIB'); require 'sidekiq/batch'\n"
  COUNT = 100_000

  def batch
    stock, ours = pairs { |oxide| oxide ? drain_batch(true, "", COUNT) : drain_plain }
    compare("No-ops in a batch, against plain ones on stock", "jobs/s", stock, ours)
    return unless ENV.key?("SIDEKIQ_BATCH_LIB")

    report "  stock with sidekiq-batch", "#{figure(trial { drain_batch(false, SIDEKIQ_BATCH, COUNT / 5) })} jobs/s"
  end

  def large_batch
    [[250_000, nil], [1_000_000, nil], [1_000_000, 10_000]].each do |count, autoflush|
      trial { report "A batch of #{figure(count)}#{", streamed" if autoflush}", fill_and_finish(count, autoflush) }
    end
  end

  def batch_callback
    trial do
      worker(true, setup: JOBS)
      client("300.times { Sidekiq::Oxide::Batch.new.on(:success, Ending).jobs { Ending.perform_async }; sleep 0.03 }")
      push("Report")
      delays = await_events("report").first["id"].map { _1 * 1000 }
      report "From a batch's last job to its callback", "median #{figure(median(delays))} ms, 99th percentile #{figure(percentile(delays, 0.99))} ms"
    end
  end

  def batch_cancel
    [250_000, 1_000_000].each do |count|
      trial { report "Cancelling a batch of #{figure(count)}, among 1% of other jobs", fill_and_cancel(count) }
    end
  end

  private

  def fill_and_cancel(count)
    bid = client(<<~RUBY)
      batch = new_batch(1).tap { _1.autoflush = 1000 }
      batch.jobs do
        (#{count} / 1000).times do
          Noop.perform_bulk([[]] * 1000)
          Sidekiq.redis { _1.call("LPUSH", "queue:default", *[#{payload("Noop").inspect}] * 10) }
        end
      end
      batch.bid
    RUBY
    redis.call("CONFIG", "SET", "slowlog-log-slower-than", 1000, "slowlog-max-len", 100_000)
    redis.call("SLOWLOG", "RESET")
    seconds = client("began = realtime; Sidekiq::Oxide::Batch.new(#{bid.inspect}).cancel; realtime - began")
    raise "members are left" unless backlog(%w[default]) == count / 100

    "#{figure(seconds)} s, #{figure(seconds * 1e6 / count)} us a job; #{slowest_scripts}"
  end

  def client(code, oxide: true, setup: "")
    filler = start_script(code, oxide:, setup: APP + setup + JOBS, env: { "RUBY_YJIT_ENABLE" => "1" })
    filler.wait(300)
    finish(filler)
  end

  def fill_batch(name, count, autoflush = nil) = <<~RUBY
    began = realtime
    batch = new_batch(#{name.inspect})
    batch.callback_queue = "default"
    #{"batch.autoflush = #{autoflush}" if autoflush}
    batch.jobs { (#{count} / 1000).times { Noop.set(queue: "staged").perform_bulk([[]] * 1000) } }
    [realtime - began, `ps -o rss= -p \#{Process.pid}`.to_i / 1024.0]
  RUBY

  # Seconds from when the worker can have the staged jobs until this event.
  def run_staged(kind, round)
    began = Time.now.to_f
    redis.call("RENAME", "queue:staged", "queue:default")
    await_events(kind, round, 300).last["at"] - began
  end

  # The first round is a warm-up.
  def drain_batch(oxide, setup, count)
    worker(oxide, setup: setup + JOBS)
    rates = [count / 5, count].map.with_index(1) do |jobs, round|
      client(fill_batch(round, jobs), oxide:, setup:)
      jobs / run_staged("succeeded", round)
    end
    rates.last
  end

  def drain_plain
    worker(false)
    rates = [COUNT / 10, COUNT / 2].map.with_index(1) do |jobs, round|
      fill(jobs, queues: %w[staged])
      push("Mark", queue: "staged")
      jobs / run_staged("mark", round)
    end
    rates.last
  end

  def fill_and_finish(count, autoflush)
    worker(true, setup: JOBS)
    redis.call("CONFIG", "SET", "slowlog-log-slower-than", 1000, "slowlog-max-len", 100_000)
    seconds, megabytes = client(fill_batch(1, count, autoflush))
    bytes = own_keys.grep(/:batch:/).sum { redis.call("MEMORY", "USAGE", _1, "SAMPLES", 1000) }.fdiv(count)
    added = JSON.generate(JSON.parse(redis.call("LINDEX", "queue:staged", 0)).slice("oxide_batch", "bid")).size - 1
    finishing = run_staged("succeeded", 1)
    "filled in #{figure(seconds)} s with #{figure(megabytes)} MB, finished in #{figure(finishing)} s; #{slowest_scripts}; " \
      "#{figure(bytes)} bytes a member, and #{added} in its payload"
  end

  def slowest_scripts
    times = redis.call("SLOWLOG", "GET", -1).select { _1[3].first.start_with?("EVAL") }.map { _1[2] / 1000.0 }
    return "no script above 1 ms" if times.empty?

    "of #{figure(times.size)} scripts above 1 ms, median #{figure(median(times))}, 99th percentile #{figure(percentile(times, 0.99))}, " \
      "longest #{figure(times.max)}, #{times.count { _1 > 10 }} above 10 ms"
  end
end
