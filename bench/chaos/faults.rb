# frozen_string_literal: true

require_relative "kinds"

module ChaosRun
  # What the run does to the workers and to Redis. A fault that is no failover takes a worker's slot.
  module Faults
    # The slow ones are rare, so that a thousand take about twenty minutes.
    PER_THOUSAND = {
      kill: 160, terminate: 100, freeze_process: 70, drop_connections: 320, restart_redis: 80, flush_scripts: 242,
      planned_failover: 7, crash_failover: 7, hurried_failover: 7, hang_failover: 7
    }.freeze
    FAILOVERS = {
      planned_failover: { hurry: false }, hurried_failover: { hurry: true },
      crash_failover: { hang: false }, hang_failover: { hang: true }
    }.freeze

    private

    # A short run has one of each, as far as it goes.
    def draw_faults(count)
      weighted = PER_THOUSAND.flat_map { |fault, weight| [fault] * weight }.shuffle(random: @random)
      PER_THOUSAND.keys.chain(weighted.cycle).first(count).shuffle(random: @random)
    end

    def kill(slot)
      victim = @workers[slot]
      died = now
      victim.kill
      # Every other recovery is left alone and timed; the rest meet the next faults.
      recovery = Thread.new { await_recovery(victim.pid) && (now - died) } if @random.rand(2).zero?
      @workers[slot] = start(slot)
      @recovery_times << recovery.value if recovery
    end

    def await_recovery(pid)
      client = RedisClient.new(url: redis.url, timeout: 10)
      eventually { client.call("ZRANGE", "oxide:v1:leases", 0, -1).none? { _1.include?(":#{pid}:") } }
    ensure
      client.close
    end

    def terminate(slot)
      status = @workers[slot].stop
      raise "A worker ended with #{status}:\n#{@workers[slot].last_words}" unless status.success?

      @workers[slot] = start(slot)
    end

    def freeze_process(slot)
      @workers[slot].signal("STOP")
      sleep @random.rand(0.1..(LEASE * 2.0))
      @workers[slot].signal("CONT")
    end

    def drop_connections(_) = redis.call("CLIENT", "KILL", "TYPE", "normal")

    def flush_scripts(_) = redis.call("SCRIPT", "FLUSH")

    # The master syncs every write, so it loses none. But one that was a replica just now may still be writing its first file.
    def restart_redis(_)
      eventually { redis.info("persistence").values_at("aof_rewrite_in_progress", "aof_rewrite_scheduled").all?("0") }
      redis.master.kill
      sleep @random.rand(0.1..1.0)
      redis.master.start
      redis.call("DBSIZE")
    end

    def fail_over(fault)
      options = FAILOVERS.fetch(fault)
      return redis.planned_failover(**options) if options.key?(:hurry)

      change_quorum(1)
      redis.crash_failover(**options) { forbid_automatic_failover }
    end

    # A slow restart must not turn into a failover that the accounting knows nothing of. One sentinel is no quorum of two.
    def forbid_automatic_failover = change_quorum(2)

    def change_quorum(quorum) = redis.sentinels.first.call("SENTINEL", "SET", SentinelGroup::NAME, "quorum", quorum)
  end
end
