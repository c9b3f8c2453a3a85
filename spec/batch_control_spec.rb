# frozen_string_literal: true

RSpec.describe "A batch" do
  include Batches

  let(:setup) { fixture("batch_control") }

  def progress(bid) = client("Batch::Status.new(#{bid.inspect}).progress.to_h").select { _2.positive? }

  describe "that is cancelled" do
    it "ends its jobs and its children's wherever they are, spends no rate, and only finishes" do
      worker("-c", 3, setup:)
      bid = client(<<~RUBY, setup:)
        Sidekiq::Oxide.pause_class(Held)
        Quick.set(queue: "idle").perform_async("before")
        batch = fill_batch("root") do
          Watchful.perform_async("running")
          Quick.perform_async("succeeded")
          Postponed.perform_async("retrying")
          Held.perform_async("held")
          Unique.perform_in(600, "scheduled")
          3.times { Rated.perform_async("rated") }
          40.times { fill_batch("child") { Quick.set(queue: "idle").perform_async("queued") } }
        end
        Quick.set(queue: "idle").perform_async("after")
        batch.bid
      RUBY
      eventually { ids.size == 3 && ids("start").include?("running") && own_keys.grep(/:held/).any? }
      eventually { progress(bid) >= { "succeeded" => 3, "retrying" => 1 } }

      expect(client("Batch.new(#{bid.inspect}).cancel")).to be true
      expect([queued("idle").reject { _1["oxide_callback"] }.map { _1["args"].first }, entries("retry"), entries("schedule")]).to eq [%w[before after], [], []]
      worker("-q", "idle", setup:)
      expect(callbacks_until("root finish").tally).to eq("child finish" => 40, "root finish" => 1)
      expect(await_events("done", 5).map { _1["id"] }).to contain_exactly("succeeded", "rated", "rated", "before", "after")
      expect(progress(bid)).to include("succeeded" => 3, "cancelled" => be >= 45).and(satisfy { !_1["unrun"] && !_1["failures"] })
      eventually { own_keys.grep(/:(unique:|held:|wait-list:|batches:(cancelled|to-cancel|open|dead))/).empty? }
      expect(entries("schedule") + entries("dead")).to eq []
    end

    it "overwrites what lies too deep to be removed, finishes at once, spends no rate, and keeps the order of the rest" do
      others = ->(from) { (from...(from + 20_500)).each_slice(500) { |ids| push_raw(*ids.map { %({"args":[#{_1}]}) }, queue: "deep") } }
      bid = batch_of("Rated.set(queue: 'deep').perform_async('front')", setup:)
      add = ->(id) { client("Batch.new(#{bid.inspect}).jobs { 3.times { Rated.set(queue: 'deep').perform_async('#{id}') } }", setup:) }
      [others[0], add["middle"], others[20_500], add["back"]]
      client("Batch.new(#{bid.inspect}).cancel")
      left = queued("deep")
      expect(left[..-2].map { _1["class"] || _1["args"].first }).to eq [*0...20_500, *["Sidekiq::Oxide::CancelledJob"] * 3, *20_500...41_000]
      expect(client("Batch::Status.new(#{bid.inspect}).progress.to_h.values_at(:cancelled, :unrun)")).to eq [7, 0]

      redis.call("DEL", "queue:deep")
      push_raw(*left.select { _1["class"] }.map { JSON.generate(_1) }, queue: "deep")
      2.times { push("Rated", "other", queue: "deep") }
      worker("-q", "deep", setup:)
      expect([callbacks_until("b finish"), await_events("done", 2).map { _1["id"] }]).to eq [["b finish"], %w[other other]]
    end

    it "leaves an ordered key's other jobs to go on in their order" do
      worker(setup:)
      client(<<~RUBY, setup:)
        InOrder.perform_async("first")
        batch = fill_batch { 300.times { InOrder.perform_async("member") } }
        InOrder.perform_async("last")
        sleep 0.02 until Sidekiq.redis { |redis| redis.call("KEYS", "*:wait-list:*").sum { redis.call("LLEN", _1) } } == 301
        batch.cancel
      RUBY
      expect(callbacks_until("b finish")).to eq ["b finish"]
      open_gate
      expect(await_events("done", 2).map { _1["id"] }).to eq %w[first last]
    end

    it "finishes while a callback waits for its retry, its own or that of a child that has succeeded" do
      setup = <<~RUBY
        #{fixture("batch_control")}
        Batch::Callback.sidekiq_retry_in { 600 }
        class Broken; def call(*) = raise(IOError); end
      RUBY
      worker(setup:)
      bid = client(<<~RUBY, setup:)
        fill_batch do
          Batch.new.on(:success, "Broken#call").jobs { Quick.perform_async }
          Postponed.perform_async
        end.on(:complete, "Broken#call").bid
      RUBY
      eventually { progress(bid)["retrying_callbacks"] == 2 }
      client("Batch.new(#{bid.inspect}).cancel")
      expect(callbacks_until("b finish")).not_to include("b success")
      expect(entries("retry").size).to eq 2
    end

    it "is a death in its parent, takes no more jobs, and cannot be cancelled once it has succeeded" do
      seen = client(<<~RUBY)
        child = nil
        parent = fill_batch { child = fill_batch("child") { Quick.perform_async } }
        parent.invalidate_all
        [child.cancel, child.status.then { [_1.cancelled?, _1.invalidated?, _1.pending, _1.dead?] }, parent.status.dead?,
         (child.jobs {} rescue $!.class.name), Batch.new.tap { _1.jobs {} }.cancel]
      RUBY
      expect(seen).to eq [true, [true, true, 1, false], true, "Sidekiq::Oxide::Batch::Immutable", false]
    end
  end

  it "is settled by an operator, for the jobs that a worker without the gem has run and for no others" do
    bid = batch_of(<<~RUBY)
      Quick.perform_async("ran")
      fill_batch("child") { Quick.perform_async("ran too") }
      fill_batch("dying") { Failing.set(retry: 0).perform_async }
      Quick.perform_in(600, "scheduled")
      Quick.set(queue: "idle").perform_async("queued")
    RUBY
    stock = start_worker(oxide: false)
    eventually { ids.size == 2 && entries("dead").any? }
    stock.stop

    settle = "[:succeeded, :succeeded, :gone].map { |as| Batch.new(#{bid.inspect}).settle(as:) rescue $!.message }"
    expect(client(settle)).to match [3, 0, /it must be :succeeded or :dead/]
    expect(progress(bid)).to eq("total" => 5, "succeeded" => 2, "pending" => 3, "unrun" => 2, "dead" => 1, "failures" => 1)
    redis.call("DEL", "schedule", "queue:idle")
    expect(client("Batch.new(#{bid.inspect}).settle(as: :dead)")).to eq 2
    worker
    expect(callbacks_until("b finish")).to include("child success", "dying death", "b death").and(satisfy { !_1.include?("b success") })
  end

  it "runs steps in sequence, each once, and stops at one that does not succeed until it does" do
    bid = client("new_batch.steps(Shipping, %i[pick wrap post bill], order: 7).bid", setup:)
    client("Sidekiq::Queue.new.each { Batch::Store.current.note_progress([[:job, _1['oxide_batch'], :succeeded]]) }")
    # As after a crash, the callback that starts the second step runs twice.
    push_raw(JSON.generate(queued.last))
    worker("-c", 1, setup:)
    callbacks_until("b finish")
    expect([ids, ids("start")]).to eq [["pick 7"] * 2, ["post 7"]]

    failed = redis.call("KEYS", "*:failed").first
    push("Quick", "by hand", oxide_batch: "#{failed.split(":")[3]}:#{redis.call("ZRANGE", failed, 0, 0).first}")
    callbacks_until("b success")
    expect([ids.last(2), client("Batch::Status.new(#{bid.inspect}).child_count")]).to eq [["by hand", "bill"], 4]
  end

  it "refuses a misspelt callback or step, where its class can be loaded" do
    messages = client(<<~RUBY, setup:)
      [-> { _1.on(:success, "Events#on_sucess") }, -> { _1.on(:success, "Shipping") }, -> { _1.steps(Shipping, %i[pick pots]) },
       -> { _1.steps(Shipping, []) }, -> { _1.on(:success, "Elsewhere#anything") && nil }].map { |use| use.call(Batch.new) rescue $!.message }
    RUBY
    expect(messages).to match [/with #on_sucess/, /with #on_success/, /with #pots/, /a list of methods/, nil]
    expect(queued).to eq []
  end

  it "that the last release has stored opens, counts its children, and finishes or is cancelled" do
    fill = "Array.new(2) { |n| fill_batch(n.to_s) { fill_batch('child') { 2.times { Quick.perform_async(n) } } }.bid }"
    kept, cancelled = client(fill, oxide: :released)
    client("Batch.new(#{cancelled.inspect}).cancel")
    worker
    eventually { (["0 finish", "1 finish"] - callbacks).empty? }

    expect([ids, callbacks.grep(/\A\d success/)]).to eq [[0, 0], ["0 success"]]
    expect([progress(kept), progress(cancelled)]).to eq [{ "total" => 2, "succeeded" => 2 }, { "total" => 2, "pending" => 2, "cancelled" => 2 }]
  end
end
