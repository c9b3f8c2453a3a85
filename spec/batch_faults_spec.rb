# frozen_string_literal: true

RSpec.describe "A batch under faults" do
  include Batches

  let(:succeeded) { ["b complete", "b success", "b finish"] }
  let(:proxy) { own(FaultProxy.new(redis.port)) }

  %w[KILL TERM].each do |signal|
    it "calls back last and once, when its worker gets #{signal}" do
      first = worker("-t", 1, lease: 1)
      bid = batch_of("3.times { Gated.perform_async(_1) }; Quick.perform_async")
      await_events("start", 3)
      first.signal(signal).wait
      worker(lease: 1)
      await_events("start", 6)
      expect(callbacks).to eq []
      open_gate
      expect([callbacks_until("b finish"), counts(bid)]).to eq [succeeded, [4, 0, 0]]
    end
  end

  it "counts a job once, however its copies end" do
    bid = batch_of("Failing.set(retry: 0).perform_async; Gated.perform_async(1)")
    copy = redis.call("LINDEX", "queue:default", -1)
    open_gate("mended")
    push_raw(copy)
    worker
    await_events("done", 2)
    File.delete(File.join(dir, "mended"))
    push_raw(copy)
    await_events("death")
    expect([counts(bid), callbacks]).to eq [[2, 1, 0], []]
    open_gate
    expect(callbacks_until("b finish")).to eq succeeded
  end

  it "does not count a job that succeeds only as the shutdown returns it" do
    first = worker("-t", 1)
    bid = batch_of("RescuingEverything.perform_later")
    await_events("start")
    first.stop
    expect([ids("swallowed").size, counts(bid), queued.size]).to eq [1, [1, 1, 0], 1]
  end

  it "queues one callback when the reply to the settlement is lost" do
    worker(env: { "REDIS_URL" => proxy.url })
    client("new_batch.tap { _1.callback_queue = 'nobodys' }.jobs { Gated.perform_async(1) }")
    await_events("start")
    proxy.drop_next(:reply, "nobodys")
    open_gate
    eventually { proxy.sprung? }
    push("Quick")
    eventually { events("done").size == 2 && jobs_in_working_sets.zero? }
    expect(queued("nobodys").size).to eq 1
  end

  it "keeps a callback that its queue refuses" do
    worker("-q", "default", "-q", "broken", lease: 1)
    redis.call("SET", "queue:broken", "text")
    client("new_batch.tap { _1.callback_queue = 'broken' }.jobs { Quick.perform_async }")
    eventually { entries("schedule").any? }
    redis.call("DEL", "queue:broken")
    expect(callbacks_until("b finish")).to eq succeeded
  end

  { "unrun" => "Quick.perform_in(3600)", "steps" => "Batch.new.jobs { Quick.perform_in(3600) }" }.each do |set, work|
    it "does not call back if Redis evicts its #{set} set" do
      bid = batch_of("#{work}; Quick.perform_async")
      expect(redis.call("DEL", "oxide:v1:batch:#{bid}:#{set}")).to eq 1
      worker
      eventually { events("done").any? && jobs_in_working_sets.zero? }
      expect(client("Batch::Status.new(#{bid.inspect}).complete?")).to be false
    end
  end

  it "fails a callback whose batch Redis has lost" do
    redis.call("DEL", "oxide:v1:batch:#{batch_of("")}")
    worker
    expect(eventually { entries("retry").first }).to include("error_class" => "Sidekiq::Oxide::Batch::NoSuchBatch")
  end

  describe "as its jobs are deleted" do
    let(:died) { ["b death", "b complete", "b finish"] }

    it "finishes though the reply to a page of a clear is lost, and keeps its callbacks in that queue" do
      bid = batch_of("Quick.perform_bulk((1..700).zip)")
      proxy.drop_next(:reply, "*2\r\n:100")
      client("Sidekiq::Queue.new.clear", env: { "REDIS_URL" => proxy.url })
      worker("-c", 1)
      expect([proxy.sprung?, callbacks_until("b finish"), counts(bid), ids]).to eq [true, died, [700, 700, 700], []]
    end

    %w[clear first.delete].each do |removal|
      it "finishes after #{removal} on a full Redis" do
        batch_of("Quick.perform_in(3600)")
        redis.call("CONFIG", "SET", "maxmemory", 1)
        client("Sidekiq::ScheduledSet.new.#{removal}")
        redis.call("CONFIG", "SET", "maxmemory", 0)
        worker("-c", 1)
        expect(callbacks_until("b finish")).to eq died
      end
    end
  end

  describe "as it is filled" do
    { "one part" => [3, "*2\r\n:0"], "many parts" => [2000, "*2\r\n:1"] }.each do |name, (count, reply)|
      it "adds each job of #{name} once when a reply is lost" do
        proxy.drop_next(:reply, reply)
        bid = batch_of("Quick.perform_bulk((1..#{count}).zip)", env: { "REDIS_URL" => proxy.url })
        expect([proxy.sprung?, queued_ids, counts(bid), keys_without_expiry]).to eq [true, [*1..count], [count, count, 0], []]
      end
    end

    it "starts nothing if the block raises, and leaves out a child whose block raises" do
      client("fill_batch { Quick.perform_bulk((1..2000).zip); fill_batch { Quick.perform_async }; raise 'no' } rescue nil")
      expect(redis.call("KEYS", "*")).to eq []
      client("fill_batch { Quick.perform_async(1); (fill_batch('child') { Quick.perform_async(2); raise 'no' } rescue nil) }")
      worker
      expect([callbacks_until("b finish"), ids]).to eq [succeeded, [1]]
    end

    it "starts nothing if a queue refuses its jobs, or Redis is full" do
      redis.call("SET", "queue:broken", "text")
      expect(client("fill_batch { Quick.perform_bulk((1..2000).zip); Quick.set(queue: 'broken').perform_async } rescue $!.message")).to include "WRONGTYPE"
      redis.call("CONFIG", "SET", "maxmemory", 1)
      expect(client("fill_batch { Quick.perform_async } rescue $!.message")).to include "OOM"
      expect(redis.call("KEYS", "*")).to eq ["queue:broken"]
    end

    # The process dies before the request with this number.
    def die_at(request) = <<~RUBY
      requests = 0
      RedisClient.register(Module.new { define_method(:call) { |command, *rest, &block|
        Process.kill("KILL", Process.pid) if command.first == "EVALSHA" && (requests += 1) == #{request}
        super(command, *rest, &block)
      } })
      fill_batch { Quick.perform_bulk((1..2000).zip) }
    RUBY

    it "starts nothing if its process dies before the last part is in Redis" do
      start_client(die_at(4)).wait
      expect([redis.call("KEYS", "*"), keys_without_expiry]).to match [[/batch-fill:/], []]
    end

    it "is finished by a worker if its process dies after that" do
      start_client(die_at(8), env: { "SIDEKIQ_OXIDE_LEASE" => "1" }).wait
      expect([queued.size, keys_without_expiry]).to match [be_between(1, 1999), []]
      worker(lease: 1)
      expect([callbacks_until("b finish"), ids.sort]).to eq [succeeded, [*1..2000]]
    end

    it "refuses a push from a forked child, which nobody would send" do
      expect(client("Batch.new.jobs { Process.wait(fork { Quick.perform_async rescue note('refused', $!.message) }) }")).to eq []
      expect(ids("refused")).to match [/forked inside a jobs block/]
    end

    it "takes a push that a commit inside the block makes, and refuses a transaction around it" do
      expect(client(<<~RUBY, setup: fixture("transactions"))).to match [1, /cannot run inside a database transaction/]
        [Batch.new.jobs { ActiveRecord::Base.transaction { Deferred.perform_async } }.size,
         (ActiveRecord::Base.transaction { Batch.new.jobs { Deferred.perform_async } } rescue $!.message)]
      RUBY
    end
  end

  describe "as it streams" do
    def stream(rest = "") = start_client(<<~RUBY, env: { "SIDEKIQ_OXIDE_LEASE" => "1" })
      new_batch.tap { _1.autoflush = 10 }.jobs do
        25.times { Quick.perform_async(_1) }
        await_gate
        #{rest}
      end
    RUBY

    before { worker(lease: 1) }

    it "runs jobs meanwhile, and stays open for as long as the block takes" do
      filling = stream
      await_events("done", 20)
      await_leases(3, lease: 1)
      expect([ids.size, callbacks, keys_without_expiry]).to eq [20, [], []]
      open_gate
      expect([finish(filling), callbacks_until("b finish"), ids.size]).to eq [nil, succeeded, 25]
    end

    it "dies and finishes, but never completes, if its process dies" do
      filling = stream
      await_events("done", 20)
      filling.kill
      expect(callbacks_until("b finish")).to eq ["b death", "b finish"]
    end

    { "the block raises" => "raise 'no'",
      "a child raises after a flush, though rescued" => "Batch.new.jobs { Quick.perform_bulk((1..10).zip); raise 'no' } rescue nil" }.each do |name, code|
      it "does the same if #{name}" do
        open_gate
        expect([stream(code).wait.success?, callbacks_until("b finish")]).to eq [false, ["b death", "b finish"]]
      end
    end

    it "refuses a flush from a thread's block that outlives the one around it" do
      expect(client(<<~RUBY)).to include "has ended first"
        opened, ended, thread = Thread::Queue.new, Thread::Queue.new, nil
        Batch.new.tap { _1.autoflush = 1 }.jobs do
          thread = Thread.new { Batch.new.jobs { opened << 1; ended.pop; Quick.perform_async } rescue $!.message }
          opened.pop
        end
        ended << 1
        thread.value
      RUBY
      expect(own_keys.grep(/:batch:/).size).to eq 1
    end

    it "still succeeds if what dies is its own job, which fills it anew" do
      batch_of("Streaming.perform_async")
      Process.kill("KILL", await_events("done").first["pid"])
      worker(lease: 1)
      callbacks_until("child death")
      open_gate
      expect(callbacks_until("b finish").grep(/^b|success/)).to eq ["child success", *succeeded]
    end
  end
end
