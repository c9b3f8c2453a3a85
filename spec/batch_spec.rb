# frozen_string_literal: true

RSpec.describe "A batch" do
  include Batches

  let(:succeeded) { ["b complete", "b success", "b finish"] }

  def deaths_of(*names) = names.product(%w[complete death finish]).map { _1.join(" ") }

  it "calls back after its plain, bulk, scheduled and Active Jobs, and those of a thread" do
    process = worker
    bid, jids = client(<<~RUBY)
      batch = new_batch
      jids = batch.jobs do
        [Gated.perform_async(1), Quick.perform_bulk((1..1200).zip), Quick.perform_in(0.2), Flaky.perform_later(0)]
        ActiveJob.perform_all_later([Flaky.new(0), Flaky.new(0)])
        Thread.new { Quick.perform_async }.join
        raise "a job has started early" if Sidekiq::Stats.new.enqueued.positive? || File.read("events").include?("done")
      end
      [batch.bid, jids]
    RUBY
    await_events("done", 1205)
    eventually { counts(bid) == [1206, 1, 0] }
    expect([bid, jids.uniq.size, callbacks]).to match [/\A[\w-]{14}\z/, 1206, []]
    open_gate
    expect(callbacks_until("b finish")).to eq succeeded
    expect(events("callback").map { _1["counts"] }).to all eq [1206, 0, 0]
    expect(process.log).to include "bid=#{bid}"
    eventually { own_keys.grep(/:batch:/).map { redis.call("TTL", _1) } in [86_000..86_401] }
  end

  it "holds and lists no job whose push has raised" do
    bid, jids, accepted = client(<<~RUBY)
      Sidekiq::Oxide::Batch.const_get(:BufferedParts).const_set(:MOST_JOBS, 150)
      elsewhere = Sidekiq::RedisConnection.create(url: "#{redis.url}/1")
      batch, accepted = new_batch, []
      jids = batch.jobs do
        Sidekiq::Client.via(elsewhere) { Quick.perform_async(0) } rescue nil
        [1..1, 2..201, 202..202].each { |ids| accepted.concat(Quick.perform_bulk(ids.zip)) rescue nil }
      end
      [batch.bid, jids, accepted]
    RUBY
    expect([jids, queued_ids, counts(bid)]).to eq [accepted, [1, 202], [2, 2, 0]]
  end

  it "waits for a batch that is filled again after the block around its first fill has raised" do
    root, parent = client(<<~RUBY)
      root, child, grandchild = Array.new(3) { Sidekiq::Oxide::Batch.new }
      root.jobs do
        child.jobs { grandchild.jobs { Quick.perform_async(1) } && raise } rescue nil
        grandchild.jobs { Quick.perform_async(2) }
      end
      [root.bid, Sidekiq::Oxide::Batch::Status.new(grandchild.bid).parent_bid]
    RUBY
    expect([parent, queued_ids]).to eq [root, [2]]
  end

  it "is complete after a failure, and succeeds after the retry" do
    worker
    bid = batch_of("Failing.perform_async; Quick.perform_async")
    expect([callbacks_until("b complete"), counts(bid), keys_without_expiry]).to eq [["b complete"], [2, 1, 1], []]
    open_gate("mended")
    make_due("retry")
    expect([callbacks_until("b finish"), counts(bid)]).to eq [succeeded, [2, 0, 0]]
  end

  it "finishes with dead jobs, and still succeeds once those are retried" do
    worker("-c", 1)
    bid = batch_of("2.times { Failing.set(retry: 0).perform_async }")
    expect(callbacks_until("b finish")).to eq ["b death", "b complete", "b finish"]
    status = "Batch::Status.new(#{bid.inspect}).then { [_1.dead?, _1.dead_jids.sort, Batch::DeadSet.new.map(&:bid), Sidekiq::Oxide::BatchSet.new.size] }"
    expect([client(status), keys_without_expiry]).to eq [[true, entries("dead").map { _1["jid"] }.sort, [bid], 0], []]
    expect(client("Batch.new(#{bid.inspect}).jobs { Quick.perform_async } rescue $!.class")).to end_with "Immutable"
    open_gate("mended")
    client("Sidekiq::DeadSet.new.retry_all")
    expect([callbacks_until("b success").size, client(status)]).to eq [4, [false, [], [], 0]]
  end

  it "waits for Active Job's last attempt, and counts a job that it gives up as dead" do
    worker
    client("{ b: [2], spent: [9], discarded: [1, 'KeyError'] }.each { |name, arguments| fill_batch(name) { Flaky.perform_later(*arguments) } }")
    await_events("callback", 9)
    expect(callbacks.grep(/^b/)).to eq succeeded
    expect(events.index { _1["id"] == "b success" }).to be > events.index { _1["kind"] == "done" }
    expect(callbacks.grep_v(/^b/)).to match_array deaths_of("spent", "discarded")
  end

  it "takes work from its jobs, but not their other pushes" do
    worker
    bid = batch_of("Adding.perform_async(2)")
    expect([callbacks_until("b finish"), counts(bid)]).to eq [succeeded, [7, 0, 0]]
    expect(events.take_while { _1["kind"] != "callback" }.count { _1["bid"] == bid }).to eq 7
    expect(client("Batch.new(#{bid.inspect}).jobs { Quick.perform_async('late') } rescue $!.message"))
      .to eq "Batch #{bid} has finished or is cancelled, and takes no more jobs"
    expect(ids + queued_ids).not_to include "late"
  end

  it "waits for its children and their callbacks, which may add the next step" do
    worker
    client(<<~RUBY)
      fill_batch do
        fill_batch("one") { fill_batch("inner") { Quick.perform_async } }.on(:success, "Events#next_step", name: "two")
      end.bid
    RUBY
    expect(callbacks_until("b finish").last(3)).to eq succeeded
    expect(callbacks.grep(/success/) - ["one success"]).to eq ["inner success", "two success", "b success"]
    expect(callbacks.first(4)).to eq ["inner complete", "inner success", "inner finish", "one complete"]
  end

  it "dies with a child's job, or a child's callback" do
    worker(setup: "Sidekiq::Oxide::Batch::Callback.sidekiq_retry_in { :kill }")
    client(<<~RUBY)
      fill_batch("job") { Batch.new.jobs { Batch.new.jobs { Failing.set(retry: false).perform_async } } }
      fill_batch("callback") { Batch.new.on(:success, "Events#fail_until_mended").jobs { Quick.perform_async } }
    RUBY
    await_events("callback", 6)
    expect(callbacks).to match_array deaths_of("job", "callback")
  end

  it "calls back when it is empty, and at once for an event that has passed" do
    worker
    bid = batch_of("")
    callbacks_until("b finish")
    client("Batch.new(#{bid.inspect}).on(:success, Events, name: 'late')")
    expect(callbacks_until("late success")).to eq [*succeeded, "late success"]
  end

  it "queues callbacks where its first job is or where it is told, through client middleware" do
    client(<<~RUBY, setup: "config.client_middleware { _1.add(Class.new { def call(_, job, *) = yield.tap { job['user'] = 7 } }) }")
      fill_batch { Quick.set(queue: "mail").perform_async }.on(:death, Events)
      new_batch.tap { _1.callback_queue = :reports }.jobs { Quick.perform_async }
      Sidekiq::Queue.new("mail").clear
      Sidekiq::Queue.new.first.delete
    RUBY
    expect([queued("mail"), queued("reports")].map { |jobs| jobs.map { _1["display_class"] } })
      .to eq [%w[Events#on_death Events#on_death Events#on_complete], %w[Events#on_death Events#on_complete]]
    expect(queued("mail")).to all include("user" => 7, "enqueued_at" => be_a(stamp.class).and(be_within(stamp / 1e5).of(stamp)))
  end

  it "queues an empty batch's callbacks where its parent's go, or where the app's jobs go" do
    client(<<~RUBY, setup: "Sidekiq.default_job_options = { queue: 'app' }")
      fill_batch {}
      Batch.new.tap { _1.callback_queue = "imports" }.jobs { fill_batch {} }
    RUBY
    expect(%w[app imports default].map { queued(_1).size }).to eq [1, 1, 0]
  end

  it "shows client middleware each child's callbacks while that child's block is the current one" do
    client(<<~RUBY, setup: "config.client_middleware { _1.add(Class.new { def call(_, job, *) = yield.tap { job['tenant'] = $tenant } }) }")
      Batch.new.jobs { %w[a b].each { $tenant = _1; fill_batch {}; $tenant = nil } }
    RUBY
    expect(queued.map { _1["tenant"] }).to match_array %w[a b]
  end

  it "calls nothing back once it is deleted, and lets a child that has succeeded delete itself" do
    client(<<~RUBY)
      fill_batch("deleted") {}.status.delete
      fill_batch { Batch.new.on(:success, "Events#tidy_up", name: "two").on(:finish, Events, name: "child").jobs { Quick.perform_async } }
    RUBY
    worker
    expect([callbacks_until("b finish"), entries("retry"), keys_without_expiry]).to eq [["two complete", "two success", "two finish", *succeeded], [], []]
  end

  it "keeps a scheduled member that is queued inside another batch's block" do
    client("fill_batch { Quick.perform_in(3600) }; Batch.new.jobs { Sidekiq::ScheduledSet.new.first.add_to_queue }")
    worker
    expect(callbacks_until("b finish")).to eq succeeded
  end

  describe "with a job that is gone" do
    let(:died) { match_array(deaths_of("b")) }

    it "counts an expired job as dead, and leaves out what was never pushed" do
      open_gate
      bid = client(<<~RUBY, setup: "config.client_middleware { _1.add(Class.new { def call(_, job, *) = (yield unless job['args'] == ['no']) }) }")
        Unique.perform_in(3600, 1)
        batch = new_batch
        jids = batch.jobs do
          [Quick.set(expires_in: 0.001).perform_async, Quick.perform_async("no"), Unique.perform_async(1), Unique.perform_bulk([[2], [2]])]
        end
        jids.size == 3 ? batch.bid : jids
      RUBY
      worker
      expect([callbacks_until("b finish"), counts(bid)]).to match [died, [3, 1, 1]]
    end

    it "counts a cancelled iterable job as a success" do
      skip "this Sidekiq cannot cancel a job" unless client("Counting.method_defined?(:cancel!)")
      batch_of("Cancelling.perform_async")
      worker
      expect([callbacks_until("b finish"), ids("iteration")]).to eq [succeeded, []]
    end

    it "counts a pill as dead" do
      batch_of("Killer.perform_async(1)")
      2.times { launch(setup: fixture("batches"), lease: 1, max_recoveries: 1).wait }
      worker(lease: 1, max_recoveries: 1)
      expect(callbacks_until("b finish")).to died
    end

    {
      "deleted from its queue" => ["Quick.perform_async", "Sidekiq::Queue.new.first.delete"],
      "cleared with its queue" => ["Quick.perform_bulk((1..1100).zip)", "Sidekiq::Queue.new.clear"],
      "deleted from the schedule" => ["Quick.perform_in(3600)", "Sidekiq::ScheduledSet.new.first.delete"],
      "cleared with the schedule" => ["Quick.perform_in(3600)", "Sidekiq::ScheduledSet.new.clear"],
      "killed" => ["Quick.perform_in(3600)", "Sidekiq::ScheduledSet.new.first.kill"],
      "dropped by middleware as it is pushed again" => ["Quick.perform_in(3600)", <<~RUBY]
        config.client_middleware { _1.add(Class.new { def call(*) = nil }) }; Sidekiq::ScheduledSet.new.first.add_to_queue
      RUBY
    }.each do |way, (push, removal)|
      it "counts one that is #{way} as dead" do
        bid = client("new_batch.tap { _1.callback_queue = 'callbacks' }.tap { _1.jobs { #{push} } }.bid")
        client(removal)
        worker("-q", "callbacks")
        expect([callbacks_until("b finish"), counts(bid).uniq.size]).to match [died, 1]
      end
    end

    it "counts one that middleware drops as it comes due as dead, and ends its lock" do
      batch_of("Unique.perform_in(0.1, 1)")
      worker(setup: "config.on(:startup) { config.client_middleware { _1.prepend(Class.new { def call(*) = nil }) } }")
      expect([callbacks_until("b finish"), own_keys.grep(/:unique:/)]).to match [died, []]
    end

    it "counts an interrupted iterable job as dead if middleware drops the rest of it" do
      first = worker(setup: "config.client_middleware { _1.add(Class.new { def call(*) = nil }) }")
      batch_of("Counting.perform_async")
      await_events("iteration")
      first.signal("TSTP")
      await_events("quiet")
      open_gate
      worker
      expect(callbacks_until("b finish")).to died
    end

    it "counts one that is deleted from the retries as dead" do
      worker
      batch_of("Failing.perform_async")
      callbacks_until("b complete")
      client("Sidekiq::RetrySet.new.first.delete")
      expect(callbacks_until("b finish")).to eq ["b complete", "b death", "b finish"]
    end

    it "counts a deleted child as dead" do
      worker
      client("child = nil; fill_batch { child = fill_batch('child') { Quick.perform_in(3600) } }; child.status.delete")
      expect(callbacks_until("b finish")).to died
    end
  end

  it "tells a job whether it is still wanted" do
    client(<<~RUBY)
      removed = nil
      batch = fill_batch { Validating.perform_async("kept"); removed = Validating.perform_async("removed") }
      raise "not included" unless batch.include?(removed)
      batch.remove_jobs(removed)
      raise "still included" if batch.include?(removed)
      fill_batch { Batch.new.jobs { Validating.perform_async("in a child") } }.invalidate_all
      Validating.perform_async("outside")
    RUBY
    worker
    await_events("callback", 6)
    expect(ids("valid").to_h).to eq("kept" => true, "removed" => false, "in a child" => false, "outside" => true)
  end

  it "has a status, and is listed until it finishes" do
    worker
    data, lists, joined = client(<<~RUBY)
      batch = Batch.new
      batch.description = "<b>é</b>"
      batch.tags = %w[user:7]
      batch.linger = 1
      batch.jobs { Gated.perform_async(1); Batch.new.jobs { Gated.perform_async(2) } }
      Batch.new(batch.bid).description = "\#{batch.description}!"
      status, set = batch.status, Sidekiq::Oxide::BatchSet.new
      before = [status.data, [set.size, set.count, set.scan_tags("user").to_a == [batch.bid]]]
      waited = status.join(0.1)
      File.write("gate", "")
      [*before, [waited, status.join, set.size, status.expires_at - status.success_at]]
    RUBY
    expect(data).to include("description" => "<b>é</b>!", "tags" => ["user:7"], "total" => 1, "pending" => 1, "child_count" => 1, "complete" => false)
    expect([lists, joined]).to match [[2, 2, true], [false, true, 0, be_between(29, 32)]]
  end

  it "names what is wrong" do
    wrong = {
      "Batch.new('gone')" => /no batch "gone"/, "Batch::Status.new(nil)" => /no batch nil/, "Batch.new.status" => /not filled yet/,
      "Batch.new.on(:done, Events)" => /event .* :done/, "Batch.new.on(:success, Quick)" => /#on_success/,
      "Batch.new.on(:success, Events, 7)" => /options .* Hash/, "Batch.new.on(:success, 'a b')" => /target/,
      "Batch.new.linger = 'long'" => /linger/, "Batch.new.autoflush = 0" => /autoflush/, "Batch.new.jobs" => /needs a block/,
      "Batch.new.jobs { Quick.perform_async; break }" => /left by return, break or throw/, "Batch.new.linger = -5" => /linger/,
      "fill_batch { Quick.perform_in(3600) }.callback_queue = 'late'" => /bound for default/,
      "batch = Batch.new; 101.times { batch.on(:death, Events) }" => /100 callbacks/,
      "nest = ->(n) { Batch.new.jobs { nest.(n - 1) if n > 0 } }; nest.(101)" => /100 deep/,
      "late = nil; Batch.new.jobs { late = Batch.new }; late.jobs {}" => /filled inside/,
      "Batch.new.jobs { Quick.set(pool: ConnectionPool.new { RedisClient.new(db: 1, url: ENV['REDIS_URL']) }).perform_async }" => /another Redis/
    }
    expect(client("[#{wrong.keys.map { "begin; #{_1}; rescue StandardError => e; e.message; end" }.join(",")}]")).to match wrong.values
    expect(queued).to eq []
  end

  it "leaves a job's own methods of the same names alone" do
    results = [false, true].map { script(<<~RUBY, oxide: _1) }
      class Base; def batch(size) = size * 2; end
      class Heir < Base; include Sidekiq::Job; def perform = $seen = batch(2); end
      class Delegating
        include Sidekiq::Job
        def respond_to_missing?(name, _) = name == :batch
        def method_missing(name, *) = name
      end
      Heir.perform_inline
      [$seen, Delegating.new.batch]
    RUBY
    expect(results).to all eq [4, "batch"]
  end

  %w[before after].each do |order|
    it "works beside the batches of sidekiq-batch, loaded #{order} the gem" do
      gems = [fixture("stand_ins/sidekiq_batch"), "require 'sidekiq/oxide'\n"].rotate(order == "after" ? 1 : 0).join
      start_worker(oxide: false, setup: gems + fixture("batches"))
      bid = script("Thread.current[:batch] = :theirs; fill_batch { Adding.perform_async(1) }.bid", oxide: false, setup: gems + fixture("batches"))
      expect([callbacks_until("b finish"), events("done").map { _1["bid"] }, ids("their_member")]).to eq [succeeded, [bid] * 3, ["Adding"]]
    end
  end

  it "waits for a job that a plugin like sidekiq-throttled reschedules" do
    worker(setup: "#{fixture("stand_ins")}StandIns.throttling(requeue: :reschedule_throttled)")
    batch_of("Quick.perform_async('limited')")
    await_events("throttled", 2)
    open_gate
    expect([callbacks_until("b finish"), ids]).to eq [succeeded, ["limited"]]
  end

  it "is counted, and its callback's span links to the span that made it" do
    collector = own(Collector.new)
    worker(env: collector.env, metrics_port: port, sample_interval: 0.1,
           setup: "class Making < Quick; def perform = fill_batch { Quick.perform_async }; end")
    client("Batch.new.jobs { Failing.set(retry: false).perform_async }; Batch.new.jobs { Quick.perform_in(3600) }")
    push("Making")
    maker = collector.await("Making process").first
    expect(collector.await("Sidekiq::Oxide::Batch::Callback process", 3)).to all have_attributes(links: [[maker.trace_id, maker.id]])
    wanted = { 'oxide_batches_total{outcome="succeeded"}' => 1.0, 'oxide_batches_total{outcome="failed"}' => 1.0, "oxide_batches_open" => 1.0 }
    await_metrics { _1 >= wanted && _1["oxide_batch_oldest_age_seconds"].positive? }
    expect(job_metric("jobs_enqueued_total", "Quick")).to eq 1
  end
end
