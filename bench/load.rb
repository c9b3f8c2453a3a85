# frozen_string_literal: true

require_relative "support/suite"

# What a fleet costs Redis when it has little to do. Commands inside scripts count too.
class Load < Suite
  WINDOW = 10

  def idle
    [10, 50].each do |threads|
      sides = pairs(1) { |oxide| worker(oxide, queues: MANY_QUEUES, threads:) && commands_a_second }
      compare("Idle, 385 queues, #{threads} threads", "commands/s", *sides.map { |runs| runs.map { _1.values.sum } })
    end
    one, eight = [1, 8].map { |processes| trial { workers(processes, true, queues: MANY_QUEUES) && commands_a_second } }
    report "Each further idle process", "#{figure((eight.values.sum - one.values.sum) / 7)} commands/s, " \
                                        "#{figure((eight.fetch("get") - one.fetch("get")) / 7)} of them for scheduling"
  end

  def trickle
    [[8, 1], [32, 1], [64, 1], [64, 385]].each do |processes, count|
      queues = MANY_QUEUES.first(count)
      sides = pairs(1) do |oxide|
        workers(processes, oxide, queues:)
        sleep 1
        Array.new(3) { trickle_into(queues) }
      end
      compare("Redis CPU, #{processes} processes, 200 jobs/s, queues: #{count}", "ms/s", *sides.map(&:first))
    end
  end

  def sampler
    [1, 8].each do |processes|
      trial do
        redis.call("SADD", "queues", *MANY_QUEUES)
        processes.times { worker(true, metrics_port: Ports.take, sample_interval: 0.5) }
        # Only the sampler sends these.
        report "The sampler, 385 queues, every 0.5 s, #{processes} processes", "#{figure(commands_a_second.values_at("llen", "lindex").sum)} commands/s"
      end
    end
  end

  private

  def trickle_into(queues)
    before = redis.cpu_seconds
    pace(200, 2) { queues.sample.then { |queue| push("Noop", queue:) } }
    (redis.cpu_seconds - before) * 1000 / 2
  end

  def commands_a_second
    sleep 2
    before = redis.command_counts
    sleep WINDOW
    redis.command_counts.except("info").to_h { |name, count| [name, (count - before.fetch(name, 0)).fdiv(WINDOW)] }
  end
end
