# frozen_string_literal: true

require_relative "support/suite"

# Limits, fair shares and unique jobs. Where THROTTLED_LIBS has the load path of sidekiq-throttled and its dependencies,
# stock with that gem runs too.
class Limits < Suite
  JOBS = "require #{File.expand_path("support/limited_jobs", __dir__).inspect}\n".freeze
  THROTTLED = "$LOAD_PATH.concat(ENV.fetch('THROTTLED_LIBS').split(':')); require 'sidekiq/throttled'\n"
  ONE_KEY = "limit Counted, concurrency: 100"
  MANY_KEYS = "limit Counted, concurrency: 1, key: ->(key) { key }"
  ORDERED = "Counted.sidekiq_limit concurrency: 1, ordered: true, key: ->(key) { key }"
  COUNT = 40_000
  PATIENCE = 30

  def limited
    { "1 key" => [ONE_KEY, 1], "10,000 keys" => [MANY_KEYS, 10_000] }.each do |title, (rule, keys)|
      stock, ours = pairs { |oxide| drain(oxide, oxide ? rule : "", keys) }
      compare("Limited no-ops, #{title}, against plain ones on stock", "jobs/s", stock.map(&:first), ours.map(&:first))
      compare("  Redis CPU", "us a job", stock.map(&:last), ours.map(&:last))
      report "  Redis CPU with ten times the backlog", "#{figure(trial { drain(true, rule, keys, backlog: 10) }.last)} us a job"
      beside_throttled { drain(false, THROTTLED + rule, keys).then { "#{figure(_1)} jobs/s, and #{figure(_2)} us of Redis CPU a job" } }
    end
  end

  def ordered
    stock, ours = pairs { |oxide| drain(oxide, oxide ? ORDERED : "", 10_000) }
    compare("Ordered no-ops, 10,000 keys, against plain ones on stock", "jobs/s", stock.map(&:first), ours.map(&:first))
    compare("  Redis CPU", "us a job", stock.map(&:last), ours.map(&:last))
  end

  def free_job
    waits = ->(oxide, setup = "") { behind(20_000, "#{setup}limit Spanned, concurrency: 1", oxide:) { [payload("Free")] } }
    report "A free job behind 20,000 blocked ones", spread(Array.new(@options[:pairs]) { trial { waits.call(true) } }, "s")
    beside_throttled { "#{figure(waits.call(false, THROTTLED))} s" }
  end

  def quiet_key
    waits = Array.new(@options[:pairs]) do
      trial { behind(50_000, "Spanned.sidekiq_fair key: ->(key, _) { key }") { Array.new(10) { payload("Spanned", "free", 0.1) } } }
    end
    report "Ten quiet jobs of 100 ms behind 50,000 are done in", spread(waits, "s")
  end

  def slot_handover
    trial do
      workers(2, true, setup: "#{JOBS}limit Spanned, concurrency: 1")
      fill(500, payload("Spanned", "a", 0.01))
      gaps = await_events("ran", 500).each_cons(2).map { (_2["began"] - _1["ended"]) * 1000 }
      report "From a job's end to the next start in its slot", "median #{figure(median(gaps))} ms, 99th percentile #{figure(percentile(gaps, 0.99))} ms"
    end
  end

  def steady_rate
    [10, 400].each do |rate|
      report("A backlog at a rate of #{rate} a second, 2 processes", trial { paced(true, "", rate) })
      beside_throttled { paced(false, THROTTLED, rate) }
    end
  end

  def many_keys
    trial do
      worker(true, setup: "#{JOBS}#{MANY_KEYS}; Counted.sidekiq_fair key: ->(key) { key }", env: { "MARK_EVERY" => "1000000" })
      before = own_keys
      start_script("Counted.set(unique_for: 3600).perform_bulk((1..1_000_000).zip).size", setup: APP + JOBS)
      await_events("mark", 1, 600)
      sleep 1
      report "Keys left by 1,000,000 unique, limited and fair keys", (own_keys - before).inspect
    end
  end

  private

  def beside_throttled(&)
    return unless ENV.key?("THROTTLED_LIBS")

    report "  stock with sidekiq-throttled", trial(&)
  rescue Waiting::TimedOut
    report "  stock with sidekiq-throttled", "not done after #{PATIENCE} s"
  end

  def spread(values, unit) = "#{figure(median(values))} #{unit} (#{values.minmax.map { figure(_1) }.join(" to ")})"

  # Jobs a second and Redis's microseconds a job, for a whole backlog. That takes in moving it to the wait lists.
  def drain(oxide, rule, keys, backlog: 1)
    count = COUNT * backlog
    worker(oxide, setup: JOBS + rule, env: { "MARK_EVERY" => COUNT.to_s })
    [COUNT, count].each_with_index.map do |jobs, round|
      (0...jobs).each_slice(2000) { |slice| push_raw(*slice.map { payload("Counted", _1 % keys) }, queue: "staged") }
      before = [now, redis.cpu_seconds]
      redis.call("RENAME", "queue:staged", "queue:default")
      await_events("mark", 1 + (round * backlog), PATIENCE * backlog)
      [jobs / (now - before.first), (redis.cpu_seconds - before.last) * 1e6 / jobs]
    end.last
  end

  # Seconds until the jobs that the block puts behind a flood are done. The flood arrives with them.
  def behind(count, rule, oxide: true)
    worker(oxide, setup: "#{JOBS}class Free < Noop; def perform(*) = Spanned.new.perform('free', 0); end\n#{rule}")
    fill(count, payload("Spanned", "flood", 0.1), queues: %w[staged])
    push_raw(*(pushed = yield), queue: "staged")
    began = Time.now.to_f
    redis.call("RENAME", "queue:staged", "queue:default")
    eventually(PATIENCE) { events("ran").select { _1["id"] == "free" }.then { _1 if _1.size == pushed.size } }.last["ended"] - began
  end

  def paced(oxide, setup, rate)
    workers(2, oxide, setup: "#{JOBS}#{setup}limit Spanned, rate: #{rate}")
    fill(20_000, payload("Spanned", "a", 0.001))
    sleep 2
    before = redis.command_counts.values.sum
    sleep 10
    commands = (redis.command_counts.values.sum - before) / 10.0
    starts = events("ran").map { _1["began"] }.sort
    most = starts.each_index.map { |first| (starts.bsearch_index { _1 >= starts[first] + 1 } || starts.size) - first }.max
    # Starts come in bursts, so a plain count would depend on where the run cuts the last one.
    spans = starts.drop(rate).zip(starts).map { |later, earlier| later - earlier }
    reached = rate * spans.size / spans.sum
    "#{figure(reached)} starts/s, at most #{most} in a second, #{figure(commands)} Redis commands/s"
  end
end
