# frozen_string_literal: true

RSpec.describe "The outbox" do
  let(:database) { create_database(:sqlite) }
  let(:app) { fixture("outbox") }
  let(:env) { { "DATABASE_URL" => database, "SIDEKIQ_OXIDE_OUTBOX" => "true" } }

  def client(code, setup: "", **variables) = script(code, setup: app + setup, env: env.merge(variables))

  def crashed(code, setup: "")
    process = start_script(code, setup: app + setup, env:)
    expect(process.wait(60).termsig).to eq(9), process.log
  end

  def worker(*, setup: "", **settings) = start_worker(*, setup: app + setup, env:, **settings)

  def rows_left = client("outbox_rows")

  def await_empty_outbox = client("await_empty_outbox")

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

  %i[sqlite postgresql pgbouncer mysql].each do |kind|
    context "on #{kind}" do
      let(:database) { create_database(kind) }

      it "sends a transaction's jobs at its commit, and no others, for one statement" do
        odd = "'\"\\ ☃ 😀 \u0000 ?; --"
        seen = client(<<~RUBY)
          migrate
          # Most apps' tables come from db/schema.rb.
          ActiveRecord::Migration.verbose = false
          eval(ActiveRecord::SchemaDumper.dump(Order.connection_pool, StringIO.new).string)
          queue = Sidekiq::Queue.new
          inside = Order.transaction do
            Quick.perform_async(#{odd.dump})
            rolled_back { Order.create!.then { Quick.perform_async("in a savepoint") } }
            rolled_back { Order.transaction(requires_new: true) { Quick.perform_async("released, and then rolled back") } }
            Order.transaction(requires_new: true) { Quick.perform_async("released") }
            sql("SAVEPOINT raw")
            Quick.perform_async("in a raw savepoint")
            Order.lease_connection.create_savepoint("deeper")
            Order.transaction(requires_new: true) { Quick.perform_async("in a deeper one") }
            sql("RELEASE SAVEPOINT deeper")
            sql("/* undo */ rollback to RAW")
            Quick.perform_async("after its rollback")
            queue.size
          end
          after = queue.size
          rolled_back { Quick.perform_async("rolled back") }
          Order.transaction { Quick.perform_async("large", "x" * 2_000_000) }
          many = statements { Order.transaction { Order.create!.then { 1000.times { Quick.perform_async(_1) } } } }
          outside = statements { Quick.perform_async("outside") }
          await_empty_outbox
          { inside:, after:, many: many.take_while { _1 != "COMMIT" }, outside: }
        RUBY
        expect(seen).to eq("inside" => 0, "after" => 3, "many" => %w[BEGIN INSERT INSERT], "outside" => [])
        expect(queued_ids).to eq [odd, "released", "after its rollback", "large", *0...1000, "outside"]
      end

      it "follows savepoints on the driver's own connection, and among other statements" do
        several = <<~'RUBY' if %i[postgresql pgbouncer].include?(kind)
          sql("SELECT 1; SAVEPOINT a")
          Quick.perform_async("no")
          sql("SELECT ';'; ROLLBACK TO a; SELECT 1")
          Quick.perform_async("kept")
          sql("SELECT '; ROLLBACK TO a', E'\\'; ROLLBACK TO a', $x$; ROLLBACK TO a $x$ /* ; ROLLBACK TO a */ -- ; ROLLBACK TO a")
        RUBY
        client(<<~RUBY)
          migrate
          def raw(text) = Order.lease_connection.raw_connection.#{kind == :sqlite ? "execute" : "query"}(text)
          Order.transaction do
            Quick.perform_async("before")
            raw("SAVEPOINT a")
            Quick.perform_async("no")
            # A second of that name would hide the first, if Rails' statement were counted twice.
            #{'sql("SAVEPOINT a").then { raw("RELEASE SAVEPOINT a") }' unless kind == :mysql}
            raw("ROLLBACK TO a")
            Quick.perform_async("released")
            raw("RELEASE SAVEPOINT a")
            #{several}
          end
          await_empty_outbox
        RUBY
        expect(queued_ids).to eq ["before", "released", *("kept" if several)]
      end

      it "runs the jobs of a process that was killed after its commit in their order, and a lower id that commits later" do
        crashed(<<~RUBY)
          migrate
          crash_at_commit
          Order.transaction { Order.create!.then { 600.times { Quick.perform_async(_1) } } }
        RUBY
        expect(queued).to eq []
        worker("-c", 1)
        await_events("done", 600)
        await_empty_outbox
        expect(ids).to eq [*0...600]
        next if kind == :sqlite # It has one writer at a time.

        # The sweep must get past an open snapshot and an open insert, and then come back for that one.
        process = start_script(<<~RUBY, setup: app, env:)
          Thread.new { Order.transaction(isolation: :repeatable_read) { outbox_rows.then { note("snapshot") }.then { await_gate("end") } } }
          slow = Thread.new do
            orphaned do
              connection = Order.lease_connection
              connection.singleton_class.prepend(Module.new { def commit_db_transaction = note("inserted").then { await_gate }.then { super } })
              Quick.perform_async("lower")
            end
          end
          sleep 0.01 until File.read("events").then { _1.include?("inserted") && _1.include?("snapshot") }
          orphaned { Quick.perform_async("higher") }
          await_empty_outbox
          note("swept")
          slow.join
          await_empty_outbox
        RUBY
        await_events("swept")
        open_gate
        finish(process)
        await_events("done", 602)
        expect(ids.drop(600)).to eq %w[higher lower]
      end
    end
  end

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
      Order.transaction { [2, 3].each { Indexing.perform_async("a", _1) } }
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

  it "keeps each database's rows in it, and refuses a push inside transactions on two" do
    databases = { primary: database, ledger: create_database(:sqlite), cache: create_database(:sqlite) }.transform_values { { url: _1 } }
    setup = <<~RUBY
      ActiveRecord::Base.configurations = { ActiveRecord::ConnectionHandling::DEFAULT_ENV.call => #{databases} }
      class Ledger < ActiveRecord::Base; establish_connection :ledger; end
      class Cache < ActiveRecord::Base; establish_connection :cache; end
    RUBY
    seen = client(<<~RUBY, setup:)
      [Order, Ledger].each { |model| migrate(model).then { orphaned(model) { Cache.transaction { Quick.perform_async(model.name) } } } }
      [outbox_rows.size, outbox_rows(Ledger).size, (Order.transaction { Ledger.transaction { Quick.perform_async } } rescue $!.message)]
    RUBY
    expect(seen).to match [1, 1, /primary and ledger both have one open/]
    worker(setup: setup.lines.first)
    expect(await_events("done", 2).map { _1["id"] }).to match_array %w[Order Ledger]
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

  context "with a schema for each tenant" do
    let(:database) { create_database(:postgresql) }

    it "keeps every row where the workers look" do
      client(<<~RUBY)
        migrate
        sql("CREATE SCHEMA acme")
        Order.lease_connection.schema_search_path = "acme"
        migrate
        orphaned { Quick.perform_async(1) }
      RUBY
      worker
      expect(await_events("done").size).to eq 1
    end
  end

  describe "and batches" do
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
