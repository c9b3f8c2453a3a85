# frozen_string_literal: true

RSpec.describe "The outbox, with batches," do
  include Outboxing

  it "starts a batch with its transaction, whole and once, also after a crash" do
    seen = client(<<~RUBY)
      migrate
      rolled_back { new_batch("rolled back").jobs { Quick.perform_async("no") } }
      batch = Sidekiq::Oxide::Batch.new
      Order.transaction do
        batch.jobs { Quick.perform_async("first") }
        batch.on(:success, OutboxCallback, "name" => "sent")
        Quick.perform_async("between")
        batch.jobs do
          rolled_back { [Quick.perform_async("no"), new_batch("no").jobs { Quick.perform_async("no") }] }
          rolled_back { batch.jobs { Quick.perform_async("no") } }
          sql("SAVEPOINT raw").then { Quick.perform_async("no") }.then { sql("ROLLBACK TO raw") }
          Order.transaction(requires_new: true) { Quick.perform_async("released") }
          Quick.perform_async("last")
        end
      end
      new_batch("around").jobs { [rolled_back { Quick.perform_async("no") }, Order.transaction { Quick.perform_async("inner") }] }
      orphaned do
        new_batch("swept").tap { _1.autoflush = 100 }.jobs { [Quick.perform_bulk(Array.new(900) { [_1] }), new_batch("child").jobs { Quick.perform_async("child") }] }
      end
      sql("CREATE TABLE copies AS SELECT * FROM sidekiq_oxide_outbox")
      [batch.status.total, outbox_rows.size]
    RUBY
    expect(seen).to match [3, be > 1]
    expect(queued_ids).to eq %w[first between released last inner]

    process = worker
    await_events("callback", 4)
    client("await_empty_outbox; sql('INSERT INTO sidekiq_oxide_outbox SELECT * FROM copies'); await_empty_outbox")
    eventually { queued.empty? && jobs_in_working_sets.zero? }
    expect(events("callback").map { _1.values_at("id", "total") }).to contain_exactly(["sent", 3], ["around", 1], ["swept", 900], ["child", 1])
    expect(ids).to match_array(%w[first between released last inner child] + (0...900).to_a)
    expect(process.log).not_to include("stays in the outbox")
  end

  it "runs the jobs of a transaction inside a block if and only if it commits, whatever becomes of the block" do
    crashed(<<~RUBY)
      migrate
      batch = new_batch("whole").tap { _1.autoflush = 2 }
      batch.jobs do
        Quick.perform_async("before")
        rolled_back { [batch, new_batch("no")].each { |inner| inner.jobs { 3.times { Quick.perform_async("no") } } } }
        Order.transaction { [Quick.perform_async("inside"), batch.jobs { Quick.perform_async("again") }, new_batch("child").jobs { Quick.perform_async("child") }] }
        Thread.new { Order.transaction { Quick.perform_async("thread") } }.join
        Quick.perform_async("after")
      end
      (new_batch("raised").jobs { Order.transaction { Quick.perform_async("raised") }.then { Quick.perform_async("no") }.then { raise "boom" } } rescue RuntimeError)
      new_batch("crashed").jobs do
        crash_at_commit
        Order.transaction { Quick.perform_async("crashed") }
      end
    RUBY
    expect(queued_ids).to eq %w[before inside again child thread after raised]
    worker
    await_events("done", 8)
    expect(await_events("callback", 2).map { _1.values_at("id", "total") }).to contain_exactly(["whole", 5], ["child", 1])
    expect(ids).to include("crashed")
  end

  it "runs the committed jobs of a batch that has gone meanwhile" do
    client(<<~RUBY)
      migrate
      batch = new_batch("deleted").tap { _1.jobs { Quick.set(queue: "unserved").perform_async } }
      orphaned { batch.jobs { Quick.perform_async("committed") } }
      Sidekiq.redis { _1.call("FLUSHALL") }
    RUBY
    worker
    expect(await_events("done").map { _1["id"] }).to eq ["committed"]
  end

  it "does not finish a batch before the jobs that a member has committed in an outage" do
    client("migrate; new_batch('grown').jobs { AddingToItsBatch.perform_async }")
    # Only the outbox's requests fail, so the ack has every chance to get ahead.
    away = <<~RUBY
      RedisClient.register(Module.new do
        def call(command, _config) = command.include?("2592000") && !gate_open?("back") ? note("away").then { raise RedisClient::ConnectionError, "away" } : super
      end)
    RUBY
    open_gate
    worker(setup: away)
    await_events("away", 4)
    ["back", "second gate"].each { open_gate(_1) }
    expect(await_events("callback").first["total"]).to eq 2
  end

  it "sends a member's jobs before its ack also when they were committed long ago" do
    client("migrate; new_batch('grown').jobs { AddingToItsBatch.perform_async }")
    ["gate", "second gate"].each { open_gate(_1) }
    # Neither the commit nor the sweep sends a stale row.
    worker(setup: "Sidekiq::Oxide::Outbox::Delivery.define_singleton_method(:stale?) { |_since| true }")
    expect(await_events("callback").first["total"]).to eq 2
  end
end
