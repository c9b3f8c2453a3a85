# frozen_string_literal: true

require_relative "support/suite"
require_relative "../spec/support/sentinel_group"
require_relative "chaos/accounting"
require_relative "chaos/batch_accounting"
require_relative "chaos/cron_accounting"
require_relative "chaos/faults"
require_relative "chaos/feeding"
require_relative "chaos/key_accounting"
require_relative "chaos/limit_accounting"
require_relative "chaos/ordering"

# Three workers on a Sentinel group, under seeded faults. It fails unless every job, retry, batch and cron occurrence is accounted for.
class Chaos < Suite
  include ChaosRun::Accounting
  include ChaosRun::BatchAccounting
  include ChaosRun::CronAccounting
  include ChaosRun::Faults
  include ChaosRun::Feeding
  include ChaosRun::KeyAccounting
  include ChaosRun::LimitAccounting
  include ChaosRun::Ordering

  WORKERS = 3
  CRON = "tick: { cron: '* * * * * *', class: Quick, queue: ticks, date_as_argument: true }"

  def chaos
    trial do
      @random = Random.new(@options[:seed])
      @redis = own(SentinelGroup.new(dir, "--appendonly", "yes", "--appendfsync", "always", down_after_ms: DOWN_AFTER_MS))
      forbid_automatic_failover
      @timeline = ChaosRun::Timeline.new
      @all_workers = []
      @recovery_times = []
      @retried_twice = Set.new
      start_ordering
      @workers = Array.new(WORKERS) { |slot| start(slot) }
      run_faults
      stop_ordering
      drain
      account
    rescue StandardError, SystemExit
      keep_evidence
      raise
    end
  end

  private

  # The seed decides the faults but not their timing, so a failure may never come again.
  def keep_evidence
    kept = FileUtils.mkdir_p(File.join(ROOT, "tmp/chaos", File.basename(dir))).first
    FileUtils.cp(Dir[File.join(dir, "{*.log,events,#{ChaosRun::Journal::FILE}}")], kept)
    File.write(File.join(kept, "faults"), @timeline.to_s)
    warn "The workers' logs, the jobs' journal and the faults' times are in #{kept}"
  end

  def jobs = 0...@options[:jobs]

  def app = "require #{File.expand_path("chaos/hooks", __dir__).inspect}\nconfig.redis = #{redis.settings}\n"

  # One of the three moves due jobs through Ruby, whenever it has the seat.
  def start(slot)
    setup = <<~RUBY
      #{app}
      ChaosRun::Orders.connect if #{slot == SWEEPER}
      ChaosRun::Hooks.install(config, client_middleware: #{slot.zero?}, gc_stress: #{@options.key?(:"gc-stress")})
    RUBY
    settings = { lease: ChaosRun::LEASE, max_recoveries: ChaosRun::MAX_RECOVERIES, cron_file: write("cron.yml", CRON) }
    worker(true, setup:, **settings).tap { @all_workers << _1 }
  end

  def run_faults
    faults = draw_faults(@options[:faults])
    batches = jobs.group_by { |id| id * faults.size / jobs.size }
    faults.each_with_index do |fault, index|
      inject(fault, batches.fetch(index, []))
      look_for_double_retries
    end
  end

  def inject(fault, batch)
    failover = FAILOVERS.include?(fault)
    failover ? feed_across_failover(batch) : feed(batch)
    sleep @random.rand(0.01..0.1)
    @timeline.record(fault, loses_writes: failover) { send(fault, @random.rand(WORKERS)) }
  end

  def drain
    eventually(180) do
      look_for_double_retries
      make_due("retry")
      drained?
    end
    @workers.each { _1.signal("TERM") }.each(&:wait)
  end

  # One script reads every key, so that no job hides by moving between two of them.
  def drained?
    redis.call("EVAL", <<~LUA, 0, WORKERS) == 1
      for _, key in ipairs(redis.call('KEYS', 'oxide:*:working:*')) do
        for _, field in ipairs(redis.call('HKEYS', key)) do
          if field:match('^%d') then return false end
        end
      end
      return redis.call('EXISTS', 'schedule', 'retry', 'queue:default', 'oxide:v1:waiting-queues', 'oxide:v1:batch-fills') == 0
        and redis.call('ZCARD', 'oxide:v1:leases') == tonumber(ARGV[1])
    LUA
  end
end
