# frozen_string_literal: true

RSpec.describe "The outbox" do
  include Outboxing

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

      it "sends the rows that were left before an ordered key's next job, or leaves it to the sweep behind many" do
        setup = "class InOrder < Quick; sidekiq_limit concurrency: 1, ordered: true; end\n"
        client("migrate; 2.times { |id| Order.transaction { InOrder.perform_async(id) } }", setup:, "REDIS_URL" => "unix://#{dir}/no-redis")
        client(<<~RUBY, setup:)
          Order.transaction { InOrder.perform_async(2) }
          orphaned { InOrder.perform_async(3) }
          Order.transaction { new_batch("ordered").jobs { InOrder.perform_async(4) } }
          orphaned { InOrder.perform_async(5, "x" * 2_000_000) }
          Order.transaction { InOrder.perform_async(6) }
        RUBY
        expect(queued_ids).to eq [*0..4]
        worker(setup:)
        expect(await_events("done", 7).map { _1["id"] }).to eq [*0..6]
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
end
