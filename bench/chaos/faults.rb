# frozen_string_literal: true

require_relative "kinds"

module ChaosRun
  # What the run does to the workers and to Redis. A fault that is no failover takes a worker's slot.
  module Faults
    # The slow ones are rare, so that a thousand take under a quarter of an hour. A tenth are failovers.
    PER_THOUSAND = {
      kill: 110, terminate: 50, freeze_process: 40, drop_connections: 300, restart_redis: 50, flush_scripts: 250,
      kill_at_commit: 100, planned_failover: 8, crash_failover: 22, hurried_failover: 55, hang_failover: 15
    }.freeze
    # A sentinel's default is far longer, and most of a crash's time is spent on this.
    DOWN_AFTER_MS = 1000
    FAILOVERS = %i[planned_failover hurried_failover crash_failover hang_failover].freeze

    private

    # A short run has one of each, as far as it goes, and a thousand have exactly their shares.
    def draw_faults(count)
      others = PER_THOUSAND.flat_map { |fault, weight| [fault] * (weight - 1) }.shuffle(random: @random)
      (PER_THOUSAND.keys + others).cycle.first(count).shuffle(random: @random)
    end

    def kill(slot)
      victim = @workers[slot]
      died = now
      victim.kill
      # One recovery in ten is left alone and timed; the rest meet the next faults.
      recovery = Thread.new { await_recovery(victim.pid) && (now - died) } if @random.rand(10).zero?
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
      sleep @random.rand(0.1..(LEASE * 1.75))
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

    def planned_failover(_) = redis.planned_failover(hurry: false)

    # The old master takes writes for a moment, and not for the sentinel's ten seconds.
    def hurried_failover(_) = redis.planned_failover { sleep @random.rand(0.5) }

    def crash_failover(_, hang: false)
      redis.await_promotable
      change_quorum(1)
      redis.crash_failover(hang:) { forbid_automatic_failover }
    end

    def hang_failover(slot) = crash_failover(slot, hang: true)

    # A slow restart must not turn into a failover that the accounting knows nothing of. One sentinel is no quorum of two.
    def forbid_automatic_failover = change_quorum(2)

    def change_quorum(quorum) = redis.sentinels.first.call("SENTINEL", "SET", SentinelGroup::NAME, "quorum", quorum)
  end
end
