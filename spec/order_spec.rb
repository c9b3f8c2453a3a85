# frozen_string_literal: true

RSpec.describe "An ordered key" do
  include WaitListProbes

  def worker(*, setup: "", **) = start_worker(*, setup: fixture("ordered_jobs") + setup, **)

  def client(code) = script(code, setup: "#{fixture("ordered_jobs")}require 'sidekiq/api'")

  def by_key(kind) = events(kind).group_by { _1["key"] }.transform_values { |own| own.map { _1["id"] } }

  def await_entries(set, count) = eventually { entries(set).size == count }

  def keys(*) = command("keys", *).then { [_1.wait.success?, _1.log] }

  it "keeps its order through a retry, a snooze and retry_on, and meanwhile holds no thread, slot or other key" do
    push("OrderedAndLimited", 1, "a", "fail_once", retry_queue: "other")
    push("Ordered", 2, "a", "snooze")
    push("OrderedAndLimited", 3, "a")
    client('ActiveOrdered.perform_later(4, "a", "fail_once"); ActiveOrdered.perform_later(5, "a")')
    push_numbered("OrderedAndLimited", 11..13) { "b" }
    worker("-c", 1, "-q", "default", "-q", "other")
    await_events("done", 3)
    await_entries("retry", 1)
    expect([by_key("start"), client("Sidekiq::Queue.new.then { [_1.size, _1.map(&:jid).size] }")]).to eq [{ "a" => [1], "b" => [11, 12, 13] }, [4, 4]]

    worker("-q", "default", "-q", "other")
    make_due("retry")
    await_entries("schedule", 1)
    make_due("schedule")
    await_events("done", 8)
    expect([by_key("start")["a"], job_errors]).to eq [[1, 1, 2, 2, 3, 4, 4, 5], ["IOError"]]
    await_no_leftovers
  end

  it "keeps its order through a crash, a shutdown, a paused class and a release" do
    push("Ordered", 1, "a", "wait")
    (2..6).each { push(_1.even? ? "OrderedAndLimited" : "Ordered", _1, "a") }
    worker(lease: 1).tap { await_events("start") }.kill
    worker("-t", 1, lease: 2).tap { await_events("start", 2) }.stop
    expect([command("release").wait.success?, queued_ids]).to eq [true, [*1..6]]

    command("pause", "--class", "OrderedAndLimited").wait
    open_gate(1)
    worker
    eventually { ids.any? && own_keys.grep(/:held-first:/).any? }
    expect(ids).to eq [1]
    command("resume", "--class", "OrderedAndLimited").wait
    await_events("done", 6)
    expect(ids("start")).to eq [1, 1, *1..6]
    await_no_leftovers
  end

  it "sorts the jobs behind one whose key needs a thread all at once, and in order" do
    push("Shy", 0, "a")
    push_numbered("Shy", 1..300) { _1.even? ? "a" : "b" }
    worker(setup: <<~RUBY)
      class Shy < ScriptedJob
        sidekiq_limit concurrency: 1, ordered: true, key: lambda { |id, key|
          next id.zero? ? raise : key if Thread.current.name.include?("classifier")

          note("keying", id)
          await_gate
          key
        }
      end
    RUBY
    eventually { own_keys.grep(/wait-list:.*unsorted/).sum { redis.call("LLEN", _1) } == 300 }
    followers = own_keys.grep(/key-notes/).sum { redis.call("HLEN", _1) }
    open_gate
    await_events("done", 301)
    expect(by_key("start")).to eq("a" => [*0.step(300, 2)], "b" => [*1.step(300, 2)])
    # After a stall, a lapsed claim leaves jobs without their keys. Those go singly too.
    expect(ids("keying").uniq.size).to be <= 2 + (300 - followers)
    await_no_leftovers
  end

  it "runs one job at a time across queues, each queue's in order" do
    2.times { worker("-q", "default,1", "-q", "other,1") }
    push_numbered("Ordered", 0...200) { _1 % 4 }
    push_numbered("Ordered", 200...400, queue: "other") { _1 % 4 }
    await_events("done", 400)
    expect(by_key("start").values.flat_map { |own| own.partition { _1 < 200 } }).to all(satisfy { _1 == _1.sort && _1.size == 50 })
    expect(by_key("start").values.map { most_at_once(_1) }).to eq [1] * 4
    await_no_leftovers
  end

  it "goes on past a head that dies or is removed, and stops for a dead one if its class asks" do
    fates = %w[dies deleted killed cancelled expired retried]
    jids = %w[Ordered Stopping].product(fates).each_with_index.to_h do |(job_class, fate), index|
      options = { "dies" => { retry: 0 }, "expired" => { expires_in: 1, oxide_expires_at: 1 } }.fetch(fate, {})
      key = "#{job_class} #{fate}"
      [key, push(job_class, index, key, fate == "retried" ? "fail_once" : "fail_until_mended", **options).tap { push(job_class, 100 + index, key) }]
    end
    process = worker
    await_entries("retry", 8)
    client(<<~RUBY)
      #{jids}.each do |key, jid|
        entry = Sidekiq::RetrySet.new.find_job(jid)
        { "deleted" => -> { entry.delete }, "killed" => -> { entry.kill }, "retried" => -> { entry.retry },
          "cancelled" => -> { Sidekiq::Oxide.cancel(jid) } }[key.split.last]&.call
      end.size
    RUBY
    await_events("done", 12)
    expect(jids.keys - by_key("done").keys).to eq ["Stopping dies", "Stopping killed"]
    expect(by_key("done").values_at("Ordered retried", "Stopping retried")).to eq [[5, 105], [11, 111]]
    expect(keys.last).to match(/Stopping +Stopping dies +stopped.* #{jids["Stopping dies"]} +1\n/).and include("Stopping killed")
    eventually { process.log.include?("its key Stopping/Stopping dies stops") }

    open_gate("mended")
    expect([keys("skip", "Stopping", "Stopping killed"), keys("retry", "Stopping", "Stopping dies"), keys("skip", "Stopping", "nobody")])
      .to match [[true, /goes on/], [true, /is queued/], [false, /waits for no head/]]
    await_events("done", 15)
    expect(by_key("done").values_at("Stopping dies", "Stopping killed")).to eq [[6, 106], [108]]
    eventually { leftover_keys.grep_v(/cancelled/).empty? }
  end

  it "goes on when the dead set is cleared of the head that stopped it" do
    push("Stopping", 1, "a", "fail_once", retry: 0)
    push("Stopping", 2, "a")
    worker
    await_entries("dead", 1)
    client("Sidekiq::DeadSet.new.clear")
    expect([await_events("done").map { _1["id"] }, entries("dead")]).to eq [[2], []]
    await_no_leftovers
  end

  it "goes on with the copy of a head that is moved to another queue, whether that is pushed or deleted first" do
    push("Gated", 0)
    push_numbered("Stopping", 1..6) { %w[a b c][(_1 - 1) / 2] }
    worker("-c", 1)
    await_waiting(6)
    worker("-q", "fast")
    client(<<~RUBY)
      # The copy is in its key's line before the deletion is over.
      move = lambda do |job|
        Sidekiq::Client.push(job.item.merge("queue" => "fast"))
        sleep 0.01 while Sidekiq.redis { _1.call("EXISTS", "queue:fast", "oxide:v1:unclassified:fast") }.positive?
      end
      queue = Sidekiq::Queue.new
      queue.each { |job| [move.call(job), job.delete] if job.args.first == 1 }
      queue.each { |job| [job.delete, move.call(job)] if job.args.first == 3 }
      nil
    RUBY
    await_events("done", 2)
    open_gate
    await_events("done", 7)
    expect(by_key("done").except(nil)).to eq("a" => [1, 2], "b" => [3, 4], "c" => [5, 6])
  end

  it "keeps its order if its key changes while its head waits for a retry" do
    write("key", "old")
    push("Rekeyed", 1, "a", "fail_once")
    push_numbered("Rekeyed", 2..4) { "a" }
    worker(setup: 'class Rekeyed < ScriptedJob; sidekiq_limit concurrency: 1, ordered: true, on_death: :stop, key: ->(*) { File.read("key") }; end')
    await_entries("retry", 1)
    await_waiting(3)
    write("key", "new")
    make_due("retry")
    await_events("done", 4)
    expect(ids("start")).to eq [1, *1..4]
    await_no_leftovers
  end

  it "lists the successor of retry_on as its head, and queues that on request" do
    setup = "class Patient < ActiveOrdered; retry_on IOError, wait: 3600; end"
    id = client("#{setup}; [Patient.perform_later(1, 'a', 'fail_once'), Patient.perform_later(2, 'a')].first.job_id")
    worker(setup:)
    eventually { keys.last.match?(/hooks +a +runs in .* #{id} +1\n/) }
    expect(keys("retry", "hooks", "a").first).to be true
    await_events("done", 2)
    expect(ids("start")).to eq [1, 1, 2]
  end

  it "gives up a head that another process has removed, but none that was moved, or is in a backlog" do
    %w[removed moved queued].each_with_index { |key, id| push("Ordered", id, key, "fail_once", retry_queue: key) && push("Ordered", 10 + id, key) }
    worker
    await_entries("retry", 3)
    redis.call("ZRANGE", "retry", 0, -1).each do |entry|
      key = JSON.parse(entry)["queue"]
      key == "moved" ? redis.call("ZINCRBY", "retry", 5, entry) : redis.call("ZREM", "retry", entry)
      push_raw(JSON.generate(JSON.parse(entry).merge("enqueued_at" => stamp(Time.now - 600))), queue: key) if key == "queued"
    end
    client("2.times { Sidekiq::Oxide.const_get(:Limits)::Order::Review.new(every: 0, patience: 0).call }")
    await_events("done")
    expect([ids, keys.last]).to match [[10], match(/moved +runs in/).and(match(/queued +due/))]
  end

  it "keeps its order behind a job whose key is found only on its thread, as by the app's own middleware" do
    setup = <<~RUBY
      class Tenancy
        def call(_instance, job, _queue)
          Thread.current[:tenant] = job["tenant"]
          yield
        ensure
          Thread.current[:tenant] = nil
        end
      end
      config.server_middleware.add(Tenancy)
      class ByTenant < ScriptedJob
        sidekiq_limit concurrency: 1, ordered: true, key: -> { Thread.current[:tenant] }
      end
      class Shy < ScriptedJob
        sidekiq_limit concurrency: 1, ordered: true, key: ->(id, key) { id % 10 == 3 && Thread.current.name.include?("classifier") ? raise : key }
      end
    RUBY
    push_raw(*Array.new(60) { payload("ByTenant", _1, "t#{_1 % 3}", tenant: "t#{_1 % 3}") }, *(100...160).map { payload("Shy", _1, "shy") })
    worker(setup:)
    await_events("done", 120)
    expect(by_key("start").values).to all(satisfy { _1 == _1.sort && most_at_once(_1) == 1 })
    await_no_leftovers
  end

  it "keeps its order through an outage that fails its key block, and goes on past a job whose block always fails" do
    setup = <<~RUBY
      class Passing; def call(*) = yield; end
      config.server_middleware.add(Passing) if ENV["PROBED"]
      class Looking < ScriptedJob
        tries = 0
        sidekiq_limit concurrency: 1, ordered: true, key: lambda { |id, key|
          raise Errno::ECONNREFUSED if id % 10 == 1 && (tries += 1) < 7
          id == 3 ? raise(KeyError) : key
        }
      end
    RUBY
    push_numbered("Looking", 0..4) { "a" }
    push_numbered("Looking", 10..13, queue: "probed") { "b" }
    [worker(setup:), worker("-q", "probed", setup:, env: { "PROBED" => "1" })]
    await_events("done", 8)
    await_entries("retry", 1)
    expect([by_key("start"), entries("retry").first["error_class"]]).to eq [{ "a" => [0, 1, 2, 4], "b" => [*10..13] }, "KeyError"]
  end

  it "lets failing key blocks hold up a queue for only a small part of the time" do
    expect(client(<<~RUBY)).to eq [true, true, false, false, true, true, false, true]
      patience = Sidekiq::Oxide.const_get(:Limits)::Order::Patience.new
      outage = (raise "wrapped", cause: Errno::ECONNRESET.new rescue $!)
      [["a", KeyError.new, 1], ["a", KeyError.new, 2], ["a", KeyError.new, 3], ["b", KeyError.new, 22],
       ["c", outage, 22], ["c", outage, 141], ["c", outage, 142], ["d", KeyError.new, 142]].map { !patience.pause(*_1).nil? }
    RUBY
  end

  it "leaves nothing behind when its queue is cleared" do
    push("OrderedAndLimited", 0, "running", "wait")
    worker
    await_events("start")
    push_numbered("OrderedAndLimited", 1..1500) { _1 % 700 }
    push("Ordered", 0, "running")
    await_waiting(1501)
    client("Sidekiq::Queue.new.clear")
    open_gate(0)
    await_no_leftovers
    expect(ids).to eq [0]
  end
end
