# frozen_string_literal: true

require_relative "support/suite"

# How a backlog is shared among queues, capsules and processes, and what that costs.
class Queues < Suite
  CAPSULES = (1..8).map { "q#{_1}" }.freeze
  # The queues, the threads, and one slow job in how many.
  FLOODS = {
    "strict, 1% sleep 50 ms" => [%w[urgent default], 10, ["Napping", 0.05], 100],
    "10:1, 1% sleep 50 ms" => [%w[urgent,10 default,1], 10, ["Napping", 0.05], 100],
    "strict, 1 thread, 1% sleep 50 ms" => [%w[urgent default], 1, ["Napping", 0.05], 100],
    "10:1, 0.1% compute 20 ms" => [%w[urgent,10 default,1], 10, ["Spinning", 0.02], 1000],
    "10:1, 200 threads, 1% sleep 1 s" => [%w[urgent,10 default,1], 200, ["Napping", 1], 100],
    "10:1, 200 threads, 2% sleep 1 s" => [%w[urgent,10 default,1], 200, ["Napping", 1], 50]
  }.freeze
  # The weights of a queue of large payloads and of one of small, the large size, and how many jobs are counted.
  SHARES = [[1, 1, 300_000, 600], [1, 9, 300_000, 3000]].freeze

  def capsules_far
    setup = CAPSULES.map { "config.capsule(#{_1.inspect}) { |capsule| capsule.concurrency = 2; capsule.queues = [#{_1.inspect}] }\n" }.join
    sides = pairs(few) do |oxide|
      fill(24_000, payload("Napping"), queues: CAPSULES)
      worker(oxide, threads: 1, setup:, env: { "REDIS_URL" => distant_url(2900) })
      drain_for(2, CAPSULES).first
    end
    compare("8 capsules of 2 threads, 5 ms jobs, Redis 3 ms away", "jobs/s", *sides)
  end

  def many_queues
    [[1, nil], [40, 1], [400, 1], [400, nil], [4000, 1]].each do |count, weight|
      queues = (1..count).map { "q#{_1}" }
      sides = pairs(few) do |oxide|
        fill([count * 2, 4000].max, payload("Jittered", 0.1), queues:)
        worker(oxide, queues: queues.map { [_1, *weight].join(",") })
        drain_for(3, queues).last * 1e6
      end
      compare("Redis CPU, 100 ms jobs, queues: #{count}, #{weight ? "weighted" : "strict"}", "us a job", *sides)
    end
  end

  def mixed_flood
    FLOODS.each do |name, flood|
      sides = pairs(few) { |oxide| urgent_delays(oxide, *flood) }
      compare("Urgent job, #{name}: median", "ms", *milliseconds(sides, 0.5))
      compare("  99th percentile", "ms", *milliseconds(sides, 0.99))
    end
  end

  def weights_bytes
    SHARES.each do |large, small, bytes, count|
      sides = pairs(few) do |oxide|
        fill(600, payload("Noted", "large", "x" * bytes), queues: %w[large])
        fill(20_000, payload("Noted", "small"), queues: %w[small])
        worker(oxide, queues: ["large,#{large}", "small,#{small}", "unused,2"])
        await_events("noted", count).first(count).count { _1["id"] == "large" } * 100.0 * (large + small) / (count * large)
      end
      compare("A queue of #{bytes / 1000} KB payloads, weights #{large}:#{small}", "% of its share", *sides)
    end
  end

  def burst
    sides = pairs do |oxide|
      workers(2, oxide)
      median((1..3).map { |round| time_burst(round) })
    end
    compare("Eight jobs of 100 ms CPU, two idle processes", "s", *sides)
  end

  private

  # Jobs a second and Redis's CPU seconds for each. Counting the backlog costs Redis too, so it is outside the window.
  def drain_for(seconds, queues)
    sleep 0.5
    before = [backlog(queues), now, redis.cpu_seconds]
    sleep seconds
    after = [redis.cpu_seconds, now, backlog(queues)].reverse
    jobs, time, cpu = before.zip(after).map { |first, last| (last - first).abs }
    [jobs / time, cpu / jobs]
  end

  def urgent_delays(oxide, queues, threads, slow_job, every)
    batch = Array.new(2000) { |index| (index % every).zero? ? payload(*slow_job) : payload("Noop") }
    100.times { push_raw(*batch) }
    worker(oxide, queues:, threads:)
    sleep 0.5
    pace(50, 2) { redis.call("LPUSH", "queue:urgent", payload("Timed", Time.now.to_f, queue: "urgent")) }
    raise "the flood ended too early" if backlog(%w[default]).zero?

    eventually { backlog(%w[urgent]).zero? }
    sleep 0.2
    push("Report", queue: "urgent")
    await_events("report").first["id"]
  end

  def time_burst(round)
    sleep 0.5
    began = Time.now.to_f
    push_raw(*Array.new(8) { payload("Spinning", 0.1, true) })
    await_events("spun", round * 8).last["at"] - began
  end
end
