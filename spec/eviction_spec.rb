# frozen_string_literal: true

RSpec.describe "Keys that must not be evicted" do
  include Batches

  def fill_redis
    redis.call("CONFIG", "SET", "maxmemory-policy", "volatile-lru")
    redis.call("CONFIG", "SET", "maxmemory", 1)
    eventually { redis.call("PING") && redis.info("keyspace")["db0"].include?("expires=0,") }
    redis.call("CONFIG", "SET", "maxmemory", 0)
  end

  # Has the batches' time be up, as if that many seconds had passed since.
  def age(*bids, by: 1)
    at = Time.now.to_i - by
    bids.each { |bid| redis.call("HSET", "oxide:v1:batch:#{bid}", "expires_at", at) && redis.call("ZADD", "oxide:v1:batches:expiries", at, bid) }
  end

  def overdue = redis.call("ZRANGE", "oxide:v1:batches:overdue", 0, -1)

  it "survive volatile-lru, whose first eviction is reported with what is at risk" do
    worker(lease: 2)
    batch_of("Quick.perform_in(3600); Batch.new.jobs { Failing.set(retry: 0).perform_async }")
    hourly = "Sidekiq::Oxide::Limiter.window('hourly', 1, 3600, wait_timeout: 0).within_limit { 'ran' } rescue $!.class"
    expect(client("Sidekiq::Oxide.cancel('cancelled'); #{hourly}")).to eq "ran"
    callbacks_until("b death")
    redis.call("SET", "cached", 1, "EX", 600)
    2.times { fill_redis }
    report = eventually { events("error").find { _1["message"].include?("evicted") } }
    expect(report["message"]).to include("volatile-lru", "unique locks", "Limiters")
    expect(client(hourly)).to end_with "OverLimit"

    open_gate("mended")
    client("Sidekiq::DeadSet.new.retry_all")
    make_due("schedule")
    callbacks_until("b success")
    expect([redis.call("EXISTS", "oxide:v1:cancelled"), events("error").count { _1["message"].include?("evicted") }]).to eq [1, 1]
  end

  it "are removed by a worker when they are old, but for an unfinished batch" do
    dead = batch_of("Failing.set(retry: 0).perform_async")
    late, extended = Array.new(2) { batch_of("Quick.perform_in(3600)") }
    worker(lease: 1)
    eventually { callbacks.include?("b finish") && jobs_in_working_sets.zero? }
    now = Time.now.to_i
    redis.call("ZADD", "oxide:v1:cancelled", (now - 86_500) * 1_000_000, "old", (now - 86_000) * 1_000_000, "new")
    redis.call("ZADD", "oxide:v1:strikes", ((now - (73 * 3600)) * 1000) + 1, "old", ((now - (71 * 3600)) * 1000) + 1, "new")
    redis.call("ZADD", "oxide:v1:batches:expiries", 1, extended)
    { "lapsed" => 1, "renewed" => (now + 3600) * 1000 }.each do |name, lapse|
      redis.call("ZADD", "oxide:v1:slots:#{name}", lapse, "slot")
      redis.call("ZADD", "oxide:v1:lapsing", 1, "oxide:v1:slots:#{name}")
    end
    age(dead, late)
    eventually { overdue == [late] && own_keys.grep(/#{dead}|batches:dead/).empty? }
    eventually { %w[cancelled strikes].all? { redis.call("ZRANGE", "oxide:v1:#{_1}", 0, -1) == ["new"] } }
    eventually { [own_keys.grep(/:slots:/), redis.call("ZRANGE", "oxide:v1:lapsing", 0, -1)].all?(["oxide:v1:slots:renewed"]) }

    make_due("schedule")
    eventually { callbacks.count("b finish") == 3 && own_keys.grep(/batches:(?!totals)/).empty? }
    expect([callbacks.count("b success"), keys_without_expiry]).to eq [2, []]
  end

  it "are bounded, since only the newest 1,000 overdue batches stay" do
    bids = client("Array.new(1002) { Batch.new.tap { _1.jobs { Quick.perform_in(3600) } }.bid }")
    age(*bids)
    age(*bids.first(2), by: 100)
    worker.await(/the oldest are removed: (#{bids.first(2).join("|")})/)
    eventually { overdue.sort == bids.drop(2).sort && own_keys.grep(/#{bids.first(2).join("|")}/).empty? }
    expect(redis.call("ZCARD", "oxide:v1:batches:open")).to eq 1000
  end
end
