# frozen_string_literal: true

RSpec.describe "The outbox" do
  include Outboxing

  it "stages every kind of push with its final payload, and takes unique locks only at sending" do
    setup = <<~RUBY
      require "active_job"
      require "active_job/queue_adapters/sidekiq_adapter"
      ActiveJob::Base.queue_adapter = :sidekiq
      ActiveJob::Base.logger = nil
      ActiveJob::Base.include(ActiveJob::EnqueueAfterTransactionCommit)
      class Deferred < ActiveJob::Base
        self.enqueue_after_transaction_commit = :always
        def perform(id, **) = note("done", id)
      end
      GlobalID.app = "shop"
      Order.include(GlobalID::Identification)
      module AfterCommitEverywhere; def self.after_commit(&) = ActiveRecord.after_all_transactions_commit(&); end
      $LOADED_FEATURES << "after_commit_everywhere.rb"
      Sidekiq.transactional_push!
      class Transactional; include Sidekiq::Job; def perform(id) = note("done", id); end
      config.client_middleware.add(Class.new { def call(_, job, *) = (job["tenant"] ||= $tenant).then { yield } })
      Sidekiq::Oxide.configure { _1.encryption_keys = { 1 => "11" * 32 } }
    RUBY
    rows = client(<<~RUBY, setup:)
      migrate
      $tenant = "acme"
      rolled_back { [Quick.set(unique_for: 60).perform_async("unique"), Deferred.perform_later("no"), Transactional.perform_async("no")] }
      orphaned do
        2.times { Quick.set(unique_for: 60).perform_async("unique") }
        Quick.perform_bulk([["bulk 1"], ["bulk 2"]])
        Quick.perform_in(3600, "later")
        Quick.set(encrypt: true).perform_async("encrypted", "s3cret")
        Deferred.perform_later("active")
        rolled_back { Order.new.tap { Deferred.perform_later("no", order: _1) }.save! }
        Order.new.tap { Deferred.perform_later("saved later", order: _1) or raise }.save!
        Deferred.set(wait: 3600).perform_later("active later")
        ActiveJob.perform_all_later(Deferred.new("active bulk"))
        Transactional.perform_async("transactional")
      end
      outbox_rows
    RUBY
    expect(rows.size).to eq 2
    expect(rows.first["body"]).to include("acme").and(satisfy { !_1.include?("s3cret") })
    expect(redis.call("DBSIZE")).to eq 0

    process = worker(setup:)
    await_empty_outbox
    await_events("done", 8)
    eventually { queued.empty? && jobs_in_working_sets.zero? }
    expect(ids).to contain_exactly("unique", "bulk 1", "bulk 2", "encrypted", "active", "active bulk", "transactional", "saved later")
    expect(entries("schedule").map { _1["tenant"] }).to eq %w[acme acme]
    process.await(/is dropped, because another job holds its unique lock/)
  end

  it "lets an Active Job wait for its record's id inside a block that collects it, unless the block ends first" do
    seen = client(<<~RUBY, setup: fixture("active_jobs"))
      migrate
      ActiveJob::Base.include(ActiveJob::EnqueueAfterTransactionCommit)
      Flaky.enqueue_after_transaction_commit = :always
      GlobalID.app = "shop"
      Order.include(GlobalID::Identification).before_create { Flaky.perform_later(self) }
      [new_batch("around").jobs { Order.create! }.size, Sidekiq::Oxide::JobWaiter.track { Order.create! }.result(0).total,
       (Order.transaction { new_batch("inside").jobs { Order.create! } } rescue $!.message), Order.count]
    RUBY
    expect([seen, queued.size]).to match [[1, 1, /Save the record before/, 2], 2]
  end

  it "keeps the jobs' arguments out of Active Record's log" do
    log = client(<<~RUBY)
      migrate
      ActiveRecord::Base.logger = Logger.new(log = StringIO.new)
      Order.transaction { Order.create!.then { Quick.perform_async("reset token") } }
      log.string
    RUBY
    expect(log).to include("Order Create").and(satisfy { !_1.include?("reset token") })
  end

  it "sends a debounced job that was left before a later commit's, which might otherwise run first" do
    client(<<~RUBY, setup: "class Indexing < Quick; sidekiq_options debounce: 3600; end\n")
      migrate
      orphaned { [Indexing.perform_async("edited"), Indexing.perform_async("other")] }
      Order.transaction { Indexing.perform_async("edited") }
    RUBY
    expect(entries("schedule").map { _1["args"] }).to contain_exactly(["other"], ["edited"])
  end

  it "carries debounced jobs and ordered keys, and lets no swept push undo a later one" do
    setup = <<~RUBY
      class Indexing < Quick
        sidekiq_options debounce: 3600
        def self.sidekiq_unique_context(job) = job["args"].first
      end
      class InOrder < Failing
        sidekiq_limit concurrency: 1, ordered: true
        def perform(id) = id.zero? ? super : note("done", id)
      end
    RUBY
    client(<<~RUBY, setup:)
      migrate
      orphaned { [Indexing.perform_async("a", 1), Indexing.perform_async("b", 1), Indexing.perform_async("b", 2), 5.times { InOrder.perform_async(_1) }] }
      [2, 3].each { Indexing.perform_async("a", _1) }
      rolled_back { Indexing.perform_async("a", 4) }
    RUBY
    worker(setup:)
    eventually { entries("retry").any? }
    expect(entries("schedule").map { _1["args"] }).to contain_exactly(["a", 3], ["b", 2])
    open_gate("mended")
    eventually { make_due("retry") && ids.size == 5 }
    expect(ids).to eq [*0..4]
  end

  it "is ahead of the app's callbacks, takes their pushes, and leaves a job that Sidekiq pushes again alone" do
    push("Quick", "moved", queue: "old")
    client(<<~RUBY)
      migrate
      Order.before_commit { Quick.perform_async("before commit") }
      Order.after_commit { Quick.perform_async("after commit").then { raise "boom" } }
      (Order.transaction { Order.create!.then { Quick.perform_async("inside") } } rescue RuntimeError)
      rolled_back { Sidekiq::Queue.new("old").each { |job| job.delete.then { Sidekiq::Client.push(job.item.merge("queue" => "default")) } } }
    RUBY
    expect(queued_ids).to eq ["inside", "before commit", "after commit", "moved"]
  end

  it "loses no scheduled job that is moved inside a transaction or a jobs block that is then undone" do
    client(<<~RUBY)
      migrate
      def scheduled(id) = Sidekiq::ScheduledSet.new.find_job(Quick.perform_in(3600, id))
      scheduled("queued").then { |job| rolled_back { job.add_to_queue } }
      scheduled("killed").kill.then { rolled_back { Sidekiq::DeadSet.new.retry_all } }
      scheduled("copied").then { |job| rolled_back { Sidekiq::Client.push(job.item).then { job.delete } } }
      rolled_back { Quick.set(jid: "0" * 24).perform_async("new") }
    RUBY
    client(<<~RUBY, "SIDEKIQ_OXIDE_OUTBOX" => "false")
      job = Sidekiq::ScheduledSet.new.find_job(Quick.perform_in(3600, "in a block"))
      new_batch("undone").jobs { job.add_to_queue.then { raise IOError } } rescue IOError
    RUBY
    expect(queued_ids).to eq ["queued", "killed", "copied", "in a block"]
  end

  it "follows the app's transactions that are not joinable, and one that may not write" do
    client(<<~RUBY)
      migrate
      def apart(&) = Order.transaction(joinable: false, requires_new: true, &)
      apart { [Quick.perform_async("no"), Order.transaction { Quick.perform_async("no") }, raise(ActiveRecord::Rollback)] }
      rolled_back { apart { Quick.perform_async("no") } }
      apart { [Order.transaction { Quick.perform_async(1) }, rolled_back { apart { Quick.perform_async("no") } }, Quick.perform_async(Sidekiq::Queue.new.size)] }
      ActiveRecord::Base.while_preventing_writes { Order.transaction { Quick.perform_async(2) } }
    RUBY
    expect(queued_ids).to eq [1, 0, 2]
  end

  it "writes a row's jobs once, though the process died between sending and deleting" do
    crashed(<<~RUBY)
      migrate
      ActiveSupport::Notifications.subscribe("sql.active_record", Class.new do
        def start(*, event) = (crash if event[:sql].start_with?("DELETE"))
        def finish(*) = nil
      end.new)
      Order.transaction { Quick.set(queue: "unserved").perform_bulk([[1], [2]]) }
    RUBY
    expect(rows_left.size).to eq 1
    worker
    await_empty_outbox
    expect(queued_ids("unserved")).to eq [1, 2]
    eventually { own_keys.grep(/:sent:/).map { redis.call("TTL", _1) }.then { _1.one? && _1.first <= 300 } }
  end

  it "commits while Redis is away, shows the rows meanwhile, and sweeps them through another address" do
    client("migrate")
    worker(metrics_port: port, sample_interval: 0.1)
    redis.kill
    jid = client("Order.transaction { Quick.perform_async(1) }", "REDIS_URL" => "unix://#{dir}/no-redis")
    await_metrics { _1['oxide_outbox_rows{database="primary"}'] == 1 && _1['oxide_outbox_oldest_age_seconds{database="primary"}'].positive? }
    redis.start
    expect(await_events("done").map { _1["jid"] }).to eq [jid]
    await_metrics { _1['oxide_outbox_rows{database="primary"}']&.zero? }
  end

  it "has another worker sweep when the first one dies, also while jobs have all the app's connections" do
    client("migrate")
    first = worker
    eventually { own_keys.grep(/seat:outbox/).any? }
    worker(setup: "ActiveRecord::Base.establish_connection(url: ENV['DATABASE_URL'], pool: 1); Thread.new { Order.lease_connection.then { sleep } }")
    first.kill
    client("orphaned { Quick.perform_async(1) }")
    expect(await_events("done").size).to eq 1
  end

  it "has each host sweep its own database, though their files have one name" do
    client("migrate")
    %w[a b].each { worker(setup: "def Socket.gethostname = #{_1.dump}") }
    eventually { own_keys.grep(/seat:outbox/).size == 2 }
  end

  it "keeps a row until a replica has its jobs" do
    client("migrate")
    redis.call("CONFIG", "SET", "repl-diskless-sync-delay", 0)
    replica = start_redis("--replicaof", "127.0.0.1", redis.port)
    eventually { redis.info("replication")["slave0"]&.include?("state=online") }
    replica.process.signal("STOP")
    process = start_script("Order.transaction { Quick.perform_async(1) }", setup: app, env:)
    eventually { queued.any? }
    # The wait is bounded, so on a stalled machine the row may have gone, but then not in silence.
    expect(rows_left.one? || process.await(/replica/)).to be_truthy
    replica.process.signal("CONT")
    finish(process)
    expect([rows_left, queued_ids]).to eq [[], [1]]
  end

  it "reports the rows that it cannot send, and sends the others" do
    redis.call("SET", "queue:broken", "not a list")
    client(<<~RUBY)
      migrate
      4.times { |id| orphaned { Quick.perform_async(id) } }
      rows = outbox_rows
      ["body = '[{'", "format = 2", "kind = 'fill', body = '7'", "body = '[{\\"writes\\":7}]'"].zip(rows) { |change, row| sql("UPDATE sidekiq_oxide_outbox SET \#{change} WHERE id = '\#{row["id"]}'") }
      orphaned { [Quick.set(queue: "broken").perform_async("buried"), Quick.perform_async("good")] }
    RUBY
    worker
    messages = await_events("error", 5).map { _1["message"] }
    expect(messages).to contain_exactly(*[/stays in the outbox of the database primary/] * 4, /Quick job \h+ is in the dead set/)
    expect(await_events("done").map { _1["id"] }).to eq ["good"]
    expect([rows_left.size, entries("dead").map { _1["args"] }]).to eq [4, [["buried"]]]
  end

  it "finds an unsent job behind a row that cannot be read" do
    states = client(<<~RUBY)
      migrate
      orphaned { Quick.perform_async("damaged") }
      sql("UPDATE sidekiq_oxide_outbox SET body = '[{'")
      orphaned { Quick.perform_async("whole") }
      Sidekiq::Oxide.search(class: Quick).map(&:state)
    RUBY
    expect(states).to eq %w[unsent]
  end

  it "stops a worker's boot and a push without the table, and names the generator" do
    expect(failed_boot(setup: app, env:)).to include("rails g sidekiq_oxide:outbox")
    expect(client("Order.transaction { Quick.perform_async } rescue $!.message")).to include("rails g sidekiq_oxide:outbox")
    client("Order.transaction { Quick.perform_async(1) }", "SIDEKIQ_OXIDE_OUTBOX" => "false")
    expect(queued_ids).to eq [1]
  end

  it "has a generator whose migration makes the table, and until then stops Rails' server but no older migration" do
    seen = script(<<~RUBY, env:)
      %w[rails active_record/railtie rails/generators].each { require _1 }
      class Shop < Rails::Application
        config.root = Dir.pwd
        config.eager_load = false
        config.secret_key_base = "test"
        config.active_record.table_name_prefix = "shop_"
      end
      Shop.initialize!
      Sidekiq::Oxide.configure { nil }
      before = (Rails.application.load_server rescue $!.message)
      Rails::Generators.invoke("sidekiq_oxide:outbox", [], destination_root: Dir.pwd)
      File.write("db/migrate/1_older.rb", "class Older < ActiveRecord::Migration[7.2]; def up = Quick.perform_async(0); end")
      migrations = ActiveRecord::MigrationContext.new("db/migrate").tap(&:migrate)
      made = ActiveRecord::Base.lease_connection.tables.grep(/outbox/)
      Rails.application.load_server
      ActiveRecord::Base.transaction { Quick.perform_async(1) }
      migrations.rollback
      [before, made, ActiveRecord::Base.lease_connection.tables.grep(/outbox/)]
    RUBY
    expect(seen).to match [/rails g sidekiq_oxide:outbox/, ["shop_sidekiq_oxide_outbox"], []]
    expect(queued_ids).to contain_exactly(0, 1)
  end

  it "leaves a row for another Redis to that one's workers" do
    other = start_redis
    client(<<~RUBY)
      migrate
      orphaned do
        Sidekiq::Client.via(Sidekiq::RedisConnection.create(url: #{other.url.inspect}, size: 1)) { Quick.perform_async("other") }
        Quick.perform_async("own")
      end
      sql("UPDATE sidekiq_oxide_outbox SET created_ms = created_ms - 3600000")
    RUBY
    worker
    expect(await_events("done").map { _1["id"] }).to eq ["own"]
    expect(await_events("error").first["message"]).to include("no worker of that Redis has sent it")
    second = start_worker(setup: app, env: env.merge("REDIS_URL" => other.url, "SIDEKIQ_OXIDE_OUTBOX" => "sharded"))
    expect(eventually { events("done").find { _1["id"] == "other" } }["pid"]).to eq second.pid
  end

  it "shows a test its jobs at once, with no table and no Redis, and takes them back at a rollback" do
    seen = client(<<~RUBY, setup: "require 'sidekiq/testing'\n", "REDIS_URL" => "unix://#{dir}/no-redis")
      Order.connection_pool.pin_connection!(true)
      Quick.perform_async("in the test's transaction")
      inside = Order.transaction { Quick.perform_async("committed").then { Quick.jobs.size } }
      rolled_back { Quick.perform_async("rolled back") }
      Order.transaction { new_batch("tested").jobs { Quick.perform_async("member") } }
      Sidekiq::Job.drain_all
      inside
    RUBY
    expect([seen, ids, ids("callback")]).to eq [2, ["in the test's transaction", "committed", "member"], ["tested"]]
  end

  it "sends a transactional test's jobs to Redis when it always has" do
    seen = client(<<~RUBY)
      migrate
      Order.connection_pool.pin_connection!(true)
      Quick.perform_async(1)
      Order.transaction { Quick.perform_async(2) }
      [Sidekiq::Queue.new.size, outbox_rows]
    RUBY
    expect(seen).to eq [2, []]
  end
end
