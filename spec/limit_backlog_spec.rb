# frozen_string_literal: true

RSpec.describe "A backlog of limited jobs" do
  include WaitListProbes

  it "starts once a deploy has removed its limit, or raised it" do
    app = ->(rate, concurrency) { <<~RUBY }
      class Syncing < Quick
        sidekiq_limit rate: 1000, per: 1
        #{"sidekiq_limit rate: 2, per: 86_400" if rate}
      end
      class Exporting < Held
        sidekiq_limit concurrency: #{concurrency}
      end
    RUBY
    push_numbered("Syncing", 1..20)
    push_numbered("Exporting", 21..23)
    old = worker(setup: app.call(true, 1), lease: 30)
    await_events("done", 2)
    await_waiting(20)
    old.signal("TSTP")
    eventually { old.log.include?("no longer accepting") }
    worker(setup: app.call(false, 3))
    expect([await_events("done", 20), await_events("start", 3)].map(&:size)).to eq [20, 3]
  end

  it "leaves a shared limit's slots to a queue whose worker is further from Redis" do
    far = own(FaultProxy.new(redis.port)).tap { _1.latency = 0.005 }
    app = "class Partner < Quick; sidekiq_limit concurrency: 1; def perform(id) = (sleep 0.02; super); end"
    worker("-q", "urgent", setup: app, env: { "REDIS_URL" => far.url }, lease: 600)
    worker(setup: app, lease: 600)
    push_numbered("Partner", 1..2000)
    await_events("done")
    push_numbered("Partner", -10..-1, queue: "urgent")
    order = eventually { ids.then { _1 if _1.count(&:negative?) == 10 } }
    expect(order[order.index(-10)..order.index(-1)].count(&:positive?)).to be < 100
  end

  it "is sorted only as far as Redis has room, and still drains" do
    setup = "#{fixture("limited_jobs")}config.logger.level = :warn"
    start_worker("-c", 10, setup:)
    push_numbered("TwoAnAccount", 1..9) { _1 }
    await_events("start", 9)
    redis.call("LPUSH", "backlog", *(10..3000).map { payload("TwoAnAccount", _1, _1) })
    redis.call("SETRANGE", "the app's own", 5_000_000, "x")
    most = (redis.info("memory")["used_memory"].to_i * 1.25).to_i
    redis.call("CONFIG", "SET", "maxmemory", most)
    redis.call("RENAME", "backlog", "queue:default")
    eventually { redis.call("HEXISTS", "oxide:v1:classifier:default", "crowded") == 1 }
    second = start_worker("-c", 1, setup:)
    eventually { second.log.include?("near its maxmemory") }
    expect([redis.call("LLEN", "oxide:v1:unclassified:default"), redis.info("memory")["used_memory"].to_i]).to match [be_positive, be < most]
    open_gate
    await_no_leftovers
    expect(ids.sort).to eq [*1..3000]
  end

  it "is read a few jobs at a time, since small ones say nothing of the next" do
    monitor = TCPSocket.new("127.0.0.1", redis.port).tap { _1.write("MONITOR\r\n") }
    push_numbered("Quick", 1..300)
    push_numbered("Fair", 301..600) { "one" }
    worker("-c", 25)
    await_events("done", 600)
    redis.call("ECHO", "the end")
    lines = monitor.each_line.take_while { !_1.include?("the end") }
    widths = lines.filter_map { _1.match(/"LRANGE" "(?:queue:|oxide:v1:wait-list:)\S+ "(-\d+)" "(-\d+)"/)&.captures }
    expect(widths.map { |from, to| to.to_i - from.to_i + 1 }.max).to eq 8
  ensure
    monitor&.close
  end

  it "drops a rate's lapsed slots in parts, and is not held by the rest" do
    key = "oxide:v1:slots:TwoAnHour/3600000"
    redis.call("EVAL", "for i = 1, 50000 do redis.call('ZADD', KEYS[1], i, i) end", 1, key)
    push("TwoAnHour", 1)
    worker
    await_events("start")
    expect(redis.call("ZCARD", key)).to be_between(2, 49_000)
  end
end
