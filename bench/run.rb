# frozen_string_literal: true

require "optparse"

require_relative "throughput"
require_relative "latency"
require_relative "time_slices"
require_relative "queues"
require_relative "load"
require_relative "memory"
require_relative "processes"
require_relative "scheduling"
require_relative "client"
require_relative "outbox"
require_relative "limits"
require_relative "batches"
require_relative "failures"
require_relative "costs"
require_relative "web"
require_relative "cancel"
require_relative "history"
require_relative "running_jobs"
require_relative "sizing"
require_relative "redmine"
require_relative "chaos"
require_relative "soak"
require_relative "support/steal"

$stdout.sync = true
suites = [Throughput, Latency, TimeSlices, Queues, Load, Memory, Processes, RunningJobRows, Scheduling, Client, Limits, BatchRows,
          OutboxRows, FailureRows, CostRows, CancelRows, SizingRows, HistoryRows, WebRows]
usual = suites.flat_map { |suite| suite.rows.map { [_1, suite] } }.to_h
long = RedmineRows.rows.to_h { [_1, RedmineRows] }.merge("chaos" => Chaos, "soak" => Soak)
rows = usual.merge(long)
options = { pairs: 5, seed: 1, jobs: 100_000, faults: 100, minutes: 10 }

parser = OptionParser.new("Usage: bin/bench [options] [ROW...]\n\nRows: #{usual.keys.join(" ")}\nOnly by name: #{long.keys.join(" ")}\n\n") do |flags|
  flags.on("--pairs N", Integer, "Pairs of runs for each ratio (default 5)")
  flags.on("--seed N", Integer, "chaos: decides the faults (default 1)")
  flags.on("--jobs N", Integer, "chaos: how many jobs (default 100000)")
  flags.on("--faults N", Integer, "chaos: how many faults (default 100)")
  flags.on("--gc-stress", "chaos: collect and compact garbage all the time")
  flags.on("--minutes N", Float, "soak: how long (default 10)")
end
names = parser.parse(ARGV, into: options)
unknown = names - rows.keys
abort "There is no row named #{unknown.first}; see --help" if unknown.any?

puts "Ruby #{RUBY_VERSION}, Sidekiq #{Sidekiq::VERSION}, Redis #{`redis-server --version`[/v=(\S+)/, 1]}, #{Etc.nprocessors} cores"
(names.empty? ? usual.keys : names).each { |name| Steal.reporting { catch(:skipped) { rows[name].new(options).public_send(name) } } }
