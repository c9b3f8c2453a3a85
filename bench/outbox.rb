# frozen_string_literal: true

require_relative "../spec/support/database_server"
require_relative "support/suite"

# The outbox on PostgreSQL, which syncs each commit to disk. Solid Queue runs beside it if it can be loaded.
class OutboxRows < Suite
  SHOP = "require #{File.expand_path("support/outbox_app", __dir__).inspect}\n".freeze
  # Its README's settings for a worker, less the pause between polls.
  SOLID_WORKER = 'SolidQueue::Worker.new(queues: "*", threads: 10, polling_interval: 0.01).tap(&:start).then { note("boot").then { sleep } }'

  def outbox_latency
    sides = pairs(few) { |outbox| delays_from_the_commit(outbox) }
    [0.5, 0.99].each do |share|
      plain, ours = milliseconds(sides, share).map { median(_1) }
      report "commit to start, p#{(share * 100).round}", "a later push #{figure(plain)}, outbox #{figure(ours)} ms: #{format("%+.2f", ours - plain)} ms"
    end
  end

  def outbox_statements
    counts = trial { script(<<~RUBY, setup: SHOP, env: database) }
      [0, 0, 1, 1000].map do |pushes|
        sent = []
        count = ->(*, event) { sent << event[:sql] if Thread.current == Thread.main && (event[:name] != "SCHEMA" || event[:sql].start_with?("INSERT")) }
        ActiveSupport::Notifications.subscribed(count, "sql.active_record") { Order.transaction { Order.create!.then { pushes.times { Noop.perform_async(_1) } } } }
        sent.size
      end.drop(1)
    RUBY
    report "statements of a transaction with 0, 1 and 1,000 pushes", counts.join(", ")
  end

  def outbox_throughput
    has_solid_queue = $LOAD_PATH.resolve_feature_path("solid_queue") || Gem.find_files("solid_queue.rb").any?
    [1, 100].each do |per_transaction|
      theirs = has_solid_queue && Array.new(few) { trial { jobs_a_second("CountedJob.perform_later(_1)", per_transaction, 1000, solid: true) } }
      { "Active Jobs" => "CountedJob.perform_later(_1)", "Sidekiq jobs" => "Counted.perform_async(_1)" }.each do |kind, push|
        ours = Array.new(few) { trial { jobs_a_second(push, per_transaction, per_transaction == 1 ? 5000 : 20_000) } }
        title = "#{kind} committed and run, #{per_transaction} a transaction"
        theirs ? compare(title, "jobs/s", theirs, ours, baseline: "Solid Queue") : report(title, "#{figure(median(ours))} jobs/s; no Solid Queue on RUBYLIB")
      end
    end
  end

  def outbox_sweep(count = 1_000_000)
    [false, true].each do |snapshot|
      trial do
        rate, growth = sweep(count, snapshot)
        report "sweeping #{figure(count)} rows#{", under an old snapshot" if snapshot}", "#{figure(rate)} rows/s; the worker grew by #{figure(growth)} MB"
      end
    end
  end

  private

  # The environment of an app with a new, migrated database.
  def database(solid: false, outbox: true)
    postgres = own(PostgresServer.new(program("postgres")))
    env = { "DATABASE_URL" => "#{postgres.create_database}?pool=15", "SIDEKIQ_OXIDE_OUTBOX" => outbox.to_s, "SOLID_QUEUE" => ("1" if solid),
            "RAILS_ENV" => "production", "RUBY_YJIT_ENABLE" => "1" }
    env.tap { script("migrate", setup: SHOP, oxide: !solid, env:) }
  end

  # Both sides start the clock as the database answers the COMMIT.
  def delays_from_the_commit(outbox)
    env = database(outbox:)
    worker(true, setup: "#{SHOP}class Started < Noop; def perform(id) = note('started', id); end", env:)
    committed = script(<<~RUBY, setup: SHOP, env:)
      times = []
      Order.lease_connection.singleton_class.prepend(Module.new { define_method(:commit_db_transaction) { super().tap { times << realtime } } })
      600.times do |id|
        push = -> { Sidekiq::Client.push("class" => "Started", "args" => [id]) }
        Order.transaction { |transaction| Order.create!.then { #{outbox} ? push.call : transaction.after_commit(&push) } }
        sleep 0.005
      end
      times
    RUBY
    await_events("started", committed.size).map { _1["at"] - committed[_1["id"]] }.drop(100)
  end

  # One process commits, from four threads, while one worker runs the jobs.
  def jobs_a_second(push, per_transaction, count, solid: false)
    env = database(solid:).merge("COUNT" => count.to_s)
    solid ? await_boot(start_script(SOLID_WORKER, setup: SHOP, oxide: false, env:)) : worker(true, setup: SHOP, env:)
    client = start_script(<<~RUBY, setup: SHOP, oxide: !solid, env:)
      Order.transaction { #{solid ? "SolidQueue::Job.new" : "nil"} }
      began = realtime
      transactions = Queue.new(1..#{count / per_transaction}).close
      Array.new(4) { Thread.new { Order.transaction { #{per_transaction}.times { #{push} } } while transactions.pop } }.each(&:join)
      began
    RUBY
    count / (await_events("all run", 1, 300).first["at"] - finish(client))
  end

  # Until Redis has the last job and the table is empty.
  def sweep(count, snapshot)
    env = database
    old = PG.connect(env["DATABASE_URL"].sub(/\?.*/, ""))
    old.exec("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1") if snapshot
    finish(start_script("leave_rows(#{count}); nil", setup: SHOP, env:).tap { _1.wait(300) })
    process = worker(true, setup: SHOP, env:)
    began = events("boot").last["at"]
    sizes = [rss(process)]
    eventually(300) { (sizes << rss(process)) && backlog(%w[unserved]) >= count }
    PG.connect(env["DATABASE_URL"].sub(/\?.*/, "")) { |db| eventually { db.exec("SELECT 1 FROM sidekiq_oxide_outbox WHERE id > '0001' LIMIT 1").none? } }
    [count / (Time.now.to_f - began), sizes.max - sizes.first]
  ensure
    old&.close
  end
end
