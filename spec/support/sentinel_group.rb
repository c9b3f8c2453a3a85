# frozen_string_literal: true

require_relative "redis_server"

# A master, its replica and their sentinels, which can fail over any number of times. Each failover returns once the
# old master is a replica in sync again. `call`, `info` and `url` go to the master of the moment, as a RedisServer's do.
class SentinelGroup
  include Waiting

  NAME = "jobs"
  # A sentinel takes a master for dead after this long, so it must outlast any stall of a busy machine.
  DOWN_AFTER_MS = 3000

  attr_reader :sentinels

  # The options are for both data servers.
  def initialize(dir, *options, sentinels: 1, down_after_ms: DOWN_AFTER_MS)
    @servers = Array.new(2) { RedisServer.new(dir, "--repl-diskless-sync-delay", 0, *options) }
    replica.call("REPLICAOF", "127.0.0.1", master.port)
    await_sync
    @sentinels = Array.new(sentinels) { RedisServer.new(dir, "--sentinel", config: <<~CONF) }
      sentinel monitor #{NAME} 127.0.0.1 #{master.port} 1
      sentinel down-after-milliseconds #{NAME} #{down_after_ms}
      sentinel failover-timeout #{NAME} #{DOWN_AFTER_MS}
    CONF
  end

  def master = @servers.first

  def replica = @servers.last

  # What an app gives to `config.redis=`.
  def settings = { url: "redis://#{NAME}", sentinels: sentinels.map { { host: "127.0.0.1", port: _1.port } } }

  def call(...) = master.call(...)

  def info(...) = master.info(...)

  def url = master.url

  # Runs SENTINEL FAILOVER. The block gets the old master, which still accepts writes that it will then discard.
  # The sentinel demotes it after about ten seconds; `hurry` does that for it, as soon as the block has returned.
  def planned_failover(hurry: true)
    await_promotable
    eventually { request_failover }
    await_promotion
    yield replica if block_given?
    demote if hurry
    await_sync
  end

  # Kills the master, or with `hang` freezes it so that its connections stay open. The block runs once the replica
  # has taken over, and before the old master comes back as a replica.
  def crash_failover(hang: false)
    await_promotable
    hang ? master.process.signal("STOP") : master.kill
    await_promotion
    yield if block_given?
    replica.kill if hang
    replica.start("--replicaof", "127.0.0.1", master.port.to_s)
    await_sync
  end

  # Waits until the replica has all that the master has now.
  def await_replication
    offset = master.info("replication")["master_repl_offset"].to_i
    eventually { replica.info("replication")["slave_repl_offset"].to_i >= offset }
  end

  # A sentinel reads its servers' states every ten seconds, unless it can be hurried.
  def await_promotable
    unless promotable?
      sentinel.call("SENTINEL", "RESET", NAME)
      change_info_period(100)
      eventually(60) { promotable? }
      change_info_period(10_000)
    end
    await_replication
  end

  def kill = [*sentinels, *@servers].each(&:kill)

  private

  def sentinel = sentinels.find { _1.process.alive? }

  def await_sync = eventually(60) { replica.info("replication")["master_link_status"] == "up" }

  def change_info_period(milliseconds)
    sentinel.call("SENTINEL", "DEBUG", "INFO-PERIOD", milliseconds)
  rescue RedisClient::CommandError
    # Redis 6.2 lacks the command.
  end

  def promotable?
    known = sentinel.call("SENTINEL", "REPLICAS", NAME).find { _1["port"] == replica.port.to_s }
    known && known.values_at("flags", "master-link-status") == %w[slave ok]
  end

  def request_failover
    sentinel.call("SENTINEL", "FAILOVER", NAME)
  rescue RedisClient::CommandError => e
    raise unless e.message.match?(/\A(INPROG|NOGOODSLAVE)/)
  end

  def await_promotion
    eventually(60) { sentinel.call("SENTINEL", "MASTER", NAME)["port"] == replica.port.to_s }
    @servers.reverse!
  end

  # The commands that a sentinel sends.
  def demote
    replica.call("REPLICAOF", "127.0.0.1", master.port)
    %w[normal pubsub].each { replica.call("CLIENT", "KILL", "TYPE", _1) }
  end
end
