# frozen_string_literal: true

require "etc"
require "sidekiq/version"

%w[sandbox scraping collector fault_proxy].each { require_relative "../../spec/support/#{_1}" }

# A group of benchmark rows. Each public method of a subclass prints one or more.
class Suite
  include Sandbox
  include Scraping

  APP = "require #{File.expand_path("app", __dir__).inspect}\n".freeze
  MIDDLEWARE = "config.client_middleware { _1.add(Class.new { def call(*) = yield }) }"
  MANY_QUEUES = (1..385).map { "q#{_1}" }.freeze

  def self.rows = public_instance_methods(false).sort_by { instance_method(_1).source_location.last }.map(&:to_s)

  def initialize(options)
    @options = options
  end

  private

  # The sandbox calls RSpec's method of this name for what the machine lacks.
  def skip(reason)
    puts "Skipped: #{reason}"
    throw :skipped
  end

  # Runs the block with a Redis and a folder of its own.
  def trial
    yield
  ensure
    clean_up
    @dir = @redis = @resources = @port = nil
  end

  # The results of two sides, by default stock's and ours, from runs that take turns at going first.
  def pairs(count = @options[:pairs], sides: [false, true])
    Array.new(count) { |index| sides.rotate(index).map { |oxide| trial { yield oxide } }.rotate(index) }.transpose
  end

  # How many pairs the slower rows run.
  def few = [@options[:pairs], 3].min

  # In a long run, the kernel can give a new worker the pid of one that booted earlier.
  def worker(...)
    earlier_boots = events("boot").size
    launch_worker(...).tap { await_boot(_1, earlier_boots:) }
  end

  # Boots two at a time, one for each core.
  def workers(count, ...)
    booted = []
    booted += Array.new([count - booted.size, 2].min) { launch_worker(...) }.each { await_boot(_1) } while booted.size < count
    booted
  end

  def launch_worker(oxide, queues: %w[default], log: "warn", threads: 10, setup: "", env: {}, **)
    launch("-c", threads, "-e", "production", *queues.flat_map { ["-q", _1] },
           oxide:, setup: "#{APP}config.logger.level = :#{log}\n#{setup}", **,
           env: { "RUBY_YJIT_ENABLE" => "1", "RUBY_DISABLE_WARMUP" => nil, **env })
  end

  # This trial's Redis, behind a proxy that adds this much to each round trip.
  def distant_url(microseconds = 900)
    at = Ports.take
    spawn_child(Built.tool("delay_proxy"), *[at, redis.port, microseconds].map(&:to_s)).await("listening")
    "redis://127.0.0.1:#{at}"
  end

  def backlog(queues) = redis.call("EVAL", "local n = 0 for _, q in ipairs(ARGV) do n = n + redis.call('LLEN', 'queue:' .. q) end return n", 0, *queues)

  # Pushes many jobs quickly. They differ only in their jid.
  def fill(count, job = payload("Noop"), queues: %w[default])
    head, tail = job.split(/(?<="jid":")\h{24}/)
    batch = (2_000_000 / job.size).clamp(1, [2000, count / queues.size].min.clamp(1..))
    (0...count).each_slice(batch).zip(queues.cycle) { |numbers, queue| push_raw(*numbers.map { "#{head}#{_1.to_s.rjust(24, "0")}#{tail}" }, queue:) }
  end

  # Calls the block at a steady rate.
  def pace(per_second, seconds)
    began = now
    (per_second * seconds).round.times do |index|
      sleep [began + index.fdiv(per_second) - now, 0].max
      yield index
    end
  end

  # The seconds that the code takes, and the milliseconds of its longest command.
  def timed(code, **)
    redis.call("CONFIG", "SET", "slowlog-log-slower-than", 50, "slowlog-max-len", 100_000)
    redis.call("SLOWLOG", "RESET")
    clock = "Process.clock_gettime(Process::CLOCK_MONOTONIC)"
    script = start_script("began = #{clock}\n#{code}\n#{clock} - began", **).tap { _1.wait(600) }
    [finish(script), redis.call("SLOWLOG", "GET", -1).map { _1[2] }.max.to_f / 1000]
  end

  def rss(process) = `ps -o rss= -p #{process.pid}`.to_i / 1024.0

  def percentile(values, share) = values.sort[((values.size - 1) * share).round]

  def median(values) = values.sort.values_at((values.size - 1) / 2, values.size / 2).sum / 2.0

  def milliseconds(sides, share) = sides.map { |runs| runs.map { percentile(_1, share) * 1000 } }

  def figure(value) = value.abs >= 100 ? value.round.to_s.gsub(/\B(?=(\d{3})+\z)/, ",") : format("%.3g", value)

  def compare(title, unit, stock, oxide, baseline: "stock")
    ratios = oxide.zip(stock).map { |ours, theirs| ours.fdiv(theirs) }
    spread = ratios.minmax.map { format("%.2f", _1) }.join(" to ")
    report title, "#{baseline} #{figure(median(stock))}, oxide #{figure(median(oxide))} #{unit}: #{format("%.2f", median(ratios))}x (#{spread})"
  end

  def report(title, text) = puts "#{title.ljust(58)} #{text}"
end
