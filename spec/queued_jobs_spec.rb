# frozen_string_literal: true

RSpec.describe "Sidekiq's API, with jobs set aside" do
  include WaitListProbes
  include WebUI

  def api(code, setup: "", **) = script("queue = Sidekiq::Queue.new\n#{code}", setup: fixture("limited_jobs") + setup, **)

  def aged(job_class, ids, seconds, **) = ids.map { payload(job_class, _1, *(yield _1 if block_given?), enqueued_at: stamp(Time.now - seconds), **) }

  # Leaves jobs in every kind of list, and no worker. The older a job, the less more workers would help it.
  def set_jobs_aside
    redis.call("SADD", "oxide:v1:paused-classes", "Quick")
    push_raw(*aged("Quick", 1..60, 9000), *aged("TwoAnHour", 101..222, 7000))
    open_gate(101) && open_gate(102)
    process = worker("-c", 1, "-t", 1)
    await_events("done", 2)
    push_raw(*aged("Fair", 301..430, 5000) { [_1 % 65, "gate"] })
    await_waiting(120 + 129)
    eventually { events("start").any? { _1["account"] } }
    process.stop
    redis.call("LPUSH", "oxide:v1:unclassified:default", *aged("Fair", 501..503, 100) { "late" })
    push_raw(*aged("Gated", 601..603, 10))
    [*1..60, *101..222, *301..430, *501..503, *601..603] - ids
  end

  it "counts, lists and finds each job of the queue, and deletes it wherever it is" do
    left = set_jobs_aside
    push("Quick", queue: "plain")
    seen = api(<<~RUBY)
      stats = Sidekiq::Stats.new
      summary = stats.respond_to?(:queue_summaries) ? stats.queue_summaries.first : queue
      { sizes: [queue.size, stats.enqueued - 1, stats.queues["default"], summary.size], queues: stats.queues.keys,
        latencies: [queue.latency, stats.default_queue_latency, summary.latency], ids: queue.map { _1.args.first },
        found: queue.to_a.each_slice(40).map(&:last).all? { queue.find_job(_1.jid).value == _1.value } }
    RUBY
    expect(seen).to match("sizes" => [left.size] * 4, "queues" => %w[default plain], "ids" => match_array(left), "found" => true,
                          "latencies" => all(be_between(5000, 6000)))

    # A record that is made from a payload, as the Web UI's is, knows no list.
    deleted = api(<<~RUBY)
      records = queue.select { [1, 200, 400, 501, 601].include?(_1.args.first) }.map { Sidekiq::JobRecord.new(_1.value) }
      [records.map(&:delete), records.map(&:delete), queue.size, queue.count { _1.args.first.even? && _1.delete }, queue.map { _1.args.first }]
    RUBY
    left -= [1, 200, 400, 501, 601]
    expect(deleted).to match [[true] * 5, [false] * 5, left.size, left.count(&:even?), match_array(left.select(&:odd?))]
    expect(api("queue.each(&:delete); [queue.size, queue.latency]")).to eq [0, 0]
    expect(leftover_keys.grep_v(/:(paused-classes|slots|lapsing)/)).to eq []
  end

  it "shows each job once on Sidekiq's own pages, from either end, and deletes one there" do
    left = set_jobs_aside
    start_web
    expect(words(visit("queues").at_css("table"))).to include "default #{left.size} "
    forward, backward = %w[desc asc].map do |direction|
      (1..4).flat_map { visit("queues/default?count=100&page=#{_1}&direction=#{direction}").css("input[name=key_val]").to_a }
    end
    expect(forward.map { JSON.parse(_1["value"])["args"].first }).to match_array(left).and start_with(603, 602, 601)
    expect(backward.map { _1["value"] }).to eq forward.map { _1["value"] }.reverse
    form = visit("queues/default?direction=asc").at_css("input[name=key_val]").parent
    page = visit(form["action"], form.css("input").to_h { [_1["name"], _1["value"]] })
    expect(words(page.at_css("h1 .badge-secondary"))).to eq (left.size - 1).to_s
  end

  it "finds the oldest job that could start among many lists that could not, and a resumed class's" do
    push_raw(*aged("Hourly", 1..1200, 9000))
    open_gate
    process = worker("-c", 1, "-t", 1, setup: "class Hourly < Quick; sidekiq_limit rate: 1, per: 3600; sidekiq_fair key: ->(id) { id }; end")
    await_waiting(1199)
    expect(api("[queue.size, queue.latency, queue.count]")).to eq [1199, 0, 1199]
    File.delete(File.join(dir, "gate"))
    push_raw(*aged("Fair", 1..2, 5000) { %w[a gate] })
    await_events("start")
    process.stop
    expect(api("Array.new(10) { queue.latency }")).to all be_between(5000, 6000)
    redis.call("SADD", "oxide:v1:held-lists", "Quick@default")
    redis.call("LPUSH", "oxide:v1:held-first:Quick@default", *aged("Quick", [1], 7000))
    redis.call("SREM", "queues", "default")
    expect(api("Sidekiq::Queue.all.map { [_1.name, _1.size, _1.latency] }")).to match [["default", 1202, be_between(7000, 8000)]]
  end

  it "misses no job and repeats none while a worker sorts them into wait lists, and ends the lock of one that it deletes" do
    script("OneAtATime.set(unique_for: 600).perform_bulk((1..3000).zip)", setup: fixture("limited_jobs"))
    lister = start_script("Sidekiq::Queue.new.map { |job| job.args.first.tap { (note('listing'); await_gate('sorted')) if _1 == 2900 } }")
    await_events("listing")
    worker("-c", 1)
    await_waiting(2999)
    open_gate("sorted")
    expect(finish(lister)).to match_array 2..3000
    pushed = api("queue.find { _1.args == [7] }.delete; [7, 8].map { OneAtATime.set(unique_for: 600).perform_async(_1) }")
    expect(pushed).to match [String, nil]
  end

  it "gives stock's answers with no script for a queue that has none" do
    push_many("Quick", 1..120)
    code = "[queue.size, queue.map(&:jid), queue.latency.class, Sidekiq::Queue.new('none').latency.inspect, Sidekiq::Queue.all.map(&:name),
             Sidekiq::Stats.new.then { [_1.enqueued, _1.queues] }]"
    expect(script("queue = Sidekiq::Queue.new; #{code}")).to eq script("queue = Sidekiq::Queue.new; #{code}", oxide: false)
    expect(redis.info("commandstats").keys.grep(/eval/)).to eq []
  end

  it "can be stubbed by an app's tests, and wrapped by an alias chain, in either load order" do
    redis.call("SADD", "oxide:v1:held-lists", "Quick@default")
    redis.call("LPUSH", "oxide:v1:held:Quick@default", payload("Quick"))
    chain = "class Sidekiq::Queue; alias_method :their_size, :size; def size = their_size + 10; end"
    expect(RealGems::ORDERS.map { script(<<~RUBY, oxide: false, setup: in_order(_1, chain)) }).to all eq [11, 5, { "a" => 1 }, []]
      require "rspec/mocks/standalone"
      allow_any_instance_of(Sidekiq::Queue).to receive(:latency).and_return(5)
      allow_any_instance_of(Sidekiq::Stats).to receive(:queues).and_return("a" => 1)
      allow(Sidekiq::Queue).to receive(:all).and_return([])
      [Sidekiq::Queue.new.size, Sidekiq::Queue.new.latency, Sidekiq::Stats.new.queues, Sidekiq::Queue.all]
    RUBY
  end

  it "has a worker with the gem off name the jobs that it will not run, until they are freed" do
    push_numbered("OneAtATime", 1..5)
    holder = worker.tap { await_events("start") && await_waiting(4) }
    off = start_worker(enabled: false, setup: "Sidekiq::Launcher.class_eval { remove_const(:BEAT_PAUSE) && const_set(:BEAT_PAUSE, 0.2) }")
    off.await("set aside")
    expect(off.log.lines.grep(/set aside/)).to match [/WARN.* 4 jobs set aside .*\(in default\).*`sidekiq-oxide release`/]
    holder.kill
    off.await(/WARN.* 1 job that dead workers had fetched.*`sidekiq-oxide recover`/)
    off.kill
    %w[recover release].each { command(_1).wait }
    expect(start_worker("-q", "other", enabled: false).log).not_to include "WARN"
    expect(queued_ids).to eq [*1..5]
  end
end
