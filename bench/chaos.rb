# frozen_string_literal: true

require_relative "support/suite"

# Three workers under seeded faults. It fails unless every job, retry and cron occurrence is accounted for.
class Chaos < Suite
  LEASE = 2
  FAULTS = %i[kill terminate freeze_process drop_connections restart_redis flush_scripts].freeze
  SETUP = <<~RUBY
    class Working < Quick
      def perform(id) = (sleep(id % 100 == 0 ? 0.3 : 0.001); super)
    end
    class FailingOnce < Quick
      sidekiq_retry_in { 1 }
      def perform(id) = gate_open?("failed-\#{id}") ? super : (File.write("failed-\#{id}", ""); raise("once"))
    end
  RUBY
  GC_STRESS = <<~RUBY
    GC.auto_compact = true
    config.server_middleware { _1.prepend(Class.new { def call(*) = (GC.stress = rand < 0.02 ? 1 : false; GC.compact if rand < 0.01; yield) }) }
  RUBY

  def chaos
    trial do
      @random = Random.new(@options[:seed])
      @redis = start_redis("--appendonly", "yes", "--appendfsync", "always")
      @workers = Array.new(3) { |slot| start(slot) }
      @recoveries = []
      faults = run_faults
      settle
      account(faults)
    end
  end

  private

  def jobs = 0...@options[:jobs]

  # One of the three moves due jobs through Ruby, whenever it has the seat.
  def start(slot)
    middleware = "config.client_middleware { _1.add(Class.new { def call(*) = yield }) }\n" if slot.zero?
    worker(true, lease: LEASE, setup: "#{SETUP}#{middleware}#{GC_STRESS if @options[:"gc-stress"]}",
                 cron_file: write("cron.yml", "tick: { cron: '* * * * * *', class: Quick, queue: ticks, date_as_argument: true }"))
      .tap { (@all ||= []) << _1 }
  end

  def run_faults
    jobs.each_slice(jobs.size.fdiv(@options[:faults]).ceil).map do |batch|
      feed(batch)
      sleep @random.rand(0.01..0.15)
      FAULTS.sample(random: @random).tap { |fault| send(fault, @random.rand(3)) }
    end
  end

  # A tenth are scheduled, and one in a hundred fails once.
  def feed(batch)
    scheduled, queued = batch.partition { _1 % 10 == 1 }
    redis.call("ZADD", "schedule", *scheduled.flat_map { [Time.now.to_f + @random.rand(0.3), payload("Working", _1)] }) if scheduled.any?
    push_raw(*queued.map { payload(_1 % 100 == 2 ? "FailingOnce" : "Working", _1) }) if queued.any?
  end

  def kill(slot)
    victim = @workers[slot]
    died = now
    victim.kill
    gone = Thread.new { await_recovery(victim.pid) && (now - died) }
    @workers[slot] = start(slot)
    # Every other recovery is left alone and timed; the rest meet the next faults.
    @random.rand(2).zero? ? @recoveries << gone.value : gone.kill
  end

  def await_recovery(pid)
    client = RedisClient.new(url: redis.url, timeout: 10)
    eventually { client.call("ZRANGE", "oxide:v1:leases", 0, -1).none? { _1.include?(":#{pid}:") } }
  end

  def terminate(slot)
    @workers[slot].stop
    @workers[slot] = start(slot)
  end

  def freeze_process(slot)
    @workers[slot].signal("STOP")
    sleep @random.rand(0.1..(LEASE * 2.0))
    @workers[slot].signal("CONT")
  end

  def drop_connections(_) = redis.call("CLIENT", "KILL", "TYPE", "normal")

  def restart_redis(_)
    redis.kill
    sleep @random.rand(0.1..1.0)
    redis.start
    eventually do
      redis.call("PING")
    rescue RedisClient::Error
      false
    end
  end

  def flush_scripts(_) = redis.call("SCRIPT", "FLUSH")

  def settle
    eventually(180) do
      make_due("retry")
      redis.call("EXISTS", "schedule", "retry", "queue:default").zero? && jobs_in_working_sets.zero? && redis.call("ZCARD", "oxide:v1:leases") == 3
    end
    @workers.each { _1.signal("TERM") }.each(&:wait)
  end

  def account(faults)
    done = ids
    lost = (jobs.to_a - done).size
    mix = faults.tally.map { |name, count| "#{count} #{name}" }.join(", ")
    report "Chaos, seed #{@options[:seed]}", "#{figure(jobs.size)} jobs; #{faults.size} faults: #{mix}"
    report "  lost", lost
    report("  finished more than once", done.tally.count { |_, times| times > 1 })
    report "  dead", entries("dead").size
    report "  recovery after a kill, lease #{LEASE} s", "median #{figure(median(@recoveries))} s, longest #{figure(@recoveries.max)} s" if @recoveries.any?
    crashes = @all.count { _1.log.match?(/\[BUG\]|panicked/) }
    abort "The chaos run failed: #{lost} jobs lost, #{crashes} crashes" if lost.positive? || account_for_cron.positive? || crashes.positive?
  end

  # Every second between the first run and the last must have been run, or logged as skipped in an outage.
  def account_for_cron
    runs = queued_ids("ticks").map(&:to_i)
    skipped = @all.sum { _1.log.scan(/skipped (\d+) missed/).flatten.sum(&:to_i) }
    [runs.max - runs.min + 1 - runs.size - skipped, 0].max.tap do |lost|
      report "  cron occurrences", "#{runs.size} enqueued, #{skipped} logged as skipped, #{lost} lost"
    end
  end
end
