# frozen_string_literal: true

require_relative "kinds"

module ChaosRun
  # Gives each job its kind, and pushes it.
  module Feeding
    # About as long as a failover takes to put another master in place.
    FAILOVER_SECONDS = 3.0
    LOCK_SECONDS = 86_400

    private

    def kind_of(id)
      @kinds ||= KINDS.flat_map { |kind| [kind] * kind.per_thousand }.shuffle(random: Random.new(@options[:seed]))
      @kinds[id % @kinds.size]
    end

    def payload_of(id)
      kind = kind_of(id)
      lock = kind.name == "Unique" ? take_lock(id) : {}
      payload(kind.job_class, id, pushed_at: Time.now.to_f, retry: kind.name == "BreakingDeathHandler" ? 0 : true, **lock)
    end

    # As the gem's client does. Returns what the job carries.
    def take_lock(id)
      redis.call("SET", "oxide:v1:unique:#{id}", "holder", "EX", LOCK_SECONDS)
      { unique_for: LOCK_SECONDS, oxide_lock: "#{id}:holder" }
    end

    # A tenth are scheduled, which would change an ordered job's place.
    def feed(batch)
      scheduled, queued = batch.partition { _1 % 10 == 1 && !kind_of(_1).ordered? }
      schedule(scheduled, within: 0.3)
      push_raw(*queued.map { payload_of(_1) }) if queued.any?
    end

    # A failover loses any client's pushes that have not reached the replica, so none is made during one. The jobs are
    # on the replica beforehand, and fall due while it goes on.
    def feed_across_failover(batch)
      await_replica
      ordered, others = batch.partition { kind_of(_1).ordered? }
      schedule(others, within: FAILOVER_SECONDS)
      feed(ordered)
      await_replica
    end

    def schedule(ids, within:)
      redis.call("ZADD", "schedule", *ids.flat_map { [Time.now.to_f + @random.rand(within), payload_of(_1)] }) if ids.any?
    end

    # WAIT covers only what precedes this connection's last write.
    def await_replica
      eventually(60) do
        redis.call("INCR", "chaos:replicated")
        redis.call("WAIT", 1, 1000) == 1
      end
    end
  end
end
