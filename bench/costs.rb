# frozen_string_literal: true

require_relative "support/suite"

# What the fleet's figures for each class cost Redis and their reader.
class CostRows < Suite
  READ = <<~RUBY
    costs = Sidekiq::Oxide.const_get(:Telemetry)::ClassCosts
    clock = -> { Process.clock_gettime(Process::CLOCK_MONOTONIC) }
    Array.new(11) { clock.call.then { |began| costs.of_fleet.then { clock.call - began } } }
  RUBY

  def costs
    [300, 1000].each do |classes|
      trial do
        report "One worker's write of #{figure(classes)} classes' costs", "#{figure(longest_write(classes))} ms in Redis"
        copy_to_each_period
        report "Reading an hour of them", "#{figure(median(script(READ)) * 1000)} ms"
      end
    end
  end

  private

  def periods = redis.call("KEYS", "oxide:v1:costs:*")

  # A worker writes as it stops, and with this interval not before.
  def longest_write(classes)
    push_raw(*(1..classes).map { payload("Quick", wrapped: "Class#{_1}") })
    process = worker(true, sample_interval: 600)
    await_events("done", classes)
    redis.call("CONFIG", "SET", "slowlog-log-slower-than", 100)
    process.stop
    redis.call("SLOWLOG", "GET", -1).select { |*, command, _, _| command.any?(/:costs:/) }.map { _1[2] }.max / 1000.0
  end

  def copy_to_each_period
    latest = periods.first
    (1..11).each { |ago| redis.call("COPY", latest, latest.sub(/\d+\z/) { _1.to_i - (ago * 300) }) }
  end
end
