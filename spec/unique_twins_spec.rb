# frozen_string_literal: true

RSpec.describe "A unique job's push is dropped only for a twin that will do the work" do
  def worker(*, setup: "", **) = start_worker(*, setup: fixture("unique_chains") + setup, **)

  def client(code, **) = script(code, setup: fixture("unique_chains"), **)

  def locks = own_keys.grep(/:unique:/)

  def holder_of(job) = redis.call("GET", "oxide:v1:unique:#{job["oxide_lock"][/\h+/]}")

  def life_of(job) = redis.call("TTL", "oxide:v1:unique:#{job["oxide_lock"][/\h+/]}")

  describe "A job that pushes itself" do
    it "goes on as one chain, wherever it does so" do
      ways = %w[async in twice bulk batch thread exhausted plugin copy]
      client("#{ways}.each { Chained.perform_async(_1) }; %w[active retry_on].each { ActiveChained.perform_later(_1) }; nil")
      worker
      await_events("link", 33)
      eventually { own_keys.grep(/:unique[:-]/).empty? && jobs_in_working_sets.zero? }
      expect([ids("link").tally, ids("second"), queued, entries("schedule")]).to eq [[*ways, "active", "retry_on"].to_h { [_1, 3] }, [nil, nil], [], []]
    end

    it "leaves the lock with its one successor, though it then fails or crashes, and runs again" do
      client("%w[failing crashing].each { Troubled.perform_async(_1) }")
      worker(lease: 1).tap { eventually { entries("retry").any? && events("pushed").size == 2 } }.kill
      make_due("retry")
      open_gate
      worker(lease: 1)
      eventually { events("pushed").size == 4 && jobs_in_working_sets.zero? }
      successors = entries("schedule")
      expect(ids("pushed")).to match [String, String, nil, nil]
      expect(successors.map { [holder_of(_1)[/\h+/], life_of(_1)] }).to match(successors.map { [_1["jid"], be > 3600] })
    end

    it "hands the lock over by a push that is kept in an outage" do
      client("Troubled.perform_async('kept')")
      worker(setup: "Troubled.prepend(Module.new { def perform(*) = (note('start'); await_gate('push'); super) })", reliable_push: true)
      await_events("start")
      redis.call("SAVE")
      redis.kill
      open_gate("push")
      jid = await_events("pushed").first["id"]
      redis.start
      expect(holder_of(eventually { entries("schedule").first })).to start_with jid
    end
  end

  describe "With expires_in" do
    it "the lock ends with the deadline, and a twin that stands in for a push lasts as long as that would have" do
      pushes = client(<<~RUBY)
        pushes = %w[stale fresh both].map { |id| perishable(id, age: 58) }
        pushes += [Perishable.perform_async("fresh"), perishable("both", age: 58)]
        stale_at = Time.now + 2.01
        sleep 0.01 until Sidekiq.redis { _1.keys("oxide:v1:unique:*") }.empty? && Time.now > stale_at
        pushes << Perishable.perform_async("stale")
      RUBY
      worker
      eventually { queued.empty? && jobs_in_working_sets.zero? }
      expect(pushes).to match [String, String, String, nil, nil, String]
      expect(events("done").map { _1["jid"] }).to match_array pushes.values_at(1, 5)
    end

    it "a push that would run sooner, or never expire, is not dropped" do
      expect(client(<<~RUBY)).to match [String, String, nil, String, nil]
        [Perishable.perform_in(3600, 1), Perishable.perform_async(1), Perishable.perform_async(1),
         Perishable.set(expires_in: nil).perform_async(1), Perishable.perform_async(1)]
      RUBY
    end

    it "a retry keeps the lock until the deadline, and not at all if it is due after that" do
      client("[30, 3600].each { UniqueFailing.set(expires_in: 300).perform_async(_1) }")
      worker(setup: "UniqueFailing.sidekiq_retry_in { |_, _, job| job['args'].first }")
      eventually { entries("retry").size == 2 }
      expect(entries("retry").map { life_of(_1) }).to match [be_between(200, 300), -2]
    end
  end

  it "A kept push runs if its twin had started, and is dropped if that still waits" do
    client("Unique.perform_async(1); Unique.perform_in(3600, 2)")
    running = worker
    await_events("start")
    redis.call("SAVE")
    redis.kill
    open_gate
    await_events("done")
    # Its ack must reach Redis after the push.
    running.signal("STOP")
    pusher = start_script(<<~RUBY, setup: fixture("unique_chains") + fixture("reliable_push"), env: { "SIDEKIQ_OXIDE_RELIABLE_PUSH" => "true" })
      [1, 1, 2].each { Unique.perform_async(_1) }
      tracker = Sidekiq::Oxide::JobWaiter.track { 2.times { Unique.perform_async(3) } }
      note("kept")
      await_sent
      note("sent", Sidekiq::Oxide::MetricsApp.call({}).last.first[/jobs_duplicate_total.*} ([0-9]+)/, 1].to_i)
      tracker.result(30).complete?
    RUBY
    await_events("kept")
    redis.start
    expect([await_events("sent").first["id"], queued_ids]).to eq [2, [1, 3, 3]]
    running.signal("CONT")
    expect([finish(pusher), await_events("done", 4).map { _1["id"] }.sort]).to eq [true, [1, 1, 3, 3]]
  end

  it "A push runs after a twin that has been cancelled, and is not yet gone" do
    setup = "class ActiveGated < ActiveJob::Base; sidekiq_options unique_for: 600; def perform = Gated.new.perform(2); end\n"
    running = worker(setup:)
    both = "[Unique.perform_async(1), ActiveGated.perform_later.then { _1 && _1.job_id }]"
    cancelled = client(setup + both)
    await_events("start", 2)
    running.signal("STOP")
    cancelled.each { redis.call("ZADD", "oxide:v1:cancelled", (Time.now.to_f * 1e6).to_i, _1) }
    expect(client("#{setup}[#{both}, #{both}]")).to match [[String, String], [nil, false]]
  end

  it "A batch or a waiter gets a job of its own beside a twin that is not, and so hears how that work ends" do
    worker
    tracked = client(<<~RUBY)
      [Perishable, UniqueFailing].product([1, 2]) { |job_class, id| job_class.set(expires_in: nil).perform_in(3600, id) }
      push = ->(job_class, id) { 2.times { job_class.set(retry: 0, expires_in: nil).perform_async(id) } }
      fill_batch("other") { Perishable.set(expires_in: nil).perform_in(3600, 1) }
      fill_batch("good") { push.call(Perishable, 1) }
      fill_batch("bad") { push.call(UniqueFailing, 1) }
      result = Sidekiq::Oxide::JobWaiter.track { [Perishable, UniqueFailing].each { _1.set(retry: 0).perform_bulk([[2], [2]]) } }.result(30)
      [result.succeeded.size, result.failed.size]
    RUBY
    eventually { (["good finish", "bad finish"] - ids("callback")).empty? }
    ends = events("callback").select { _1["id"].match?(/success|death/) }.to_h { [_1["id"], _1["counts"].first] }
    expect([ends, tracked, ids.sort]).to eq [{ "good success" => 1, "bad death" => 1 }, [1, 1], [1, 2]]
  end

  it "Another gem's batch gets each job that it has counted" do
    written = client(<<~RUBY)
      Sidekiq.default_configuration.client_middleware.add(Class.new { def call(_, job, *) = (job[:bid] = "theirs") && yield })
      Array.new(2) { Perishable.perform_async(1) }
    RUBY
    expect(written).to all(be_a(String))
  end

  describe "Twins that exist all the same" do
    def pile_up(job_class, id, count)
      "#{count}.times { #{job_class}.perform_async(#{id}); Sidekiq.redis { |r| r.del(*r.keys('oxide:v1:unique:*')) } }\n"
    end

    it "run one at a time, each as soon as the last has ended, and their waits are no failures" do
      client(<<~RUBY)
        4.times { Exclusive.perform_in(3600, 1) && Sidekiq::ScheduledSet.new.first.kill }
        Sidekiq::DeadSet.new.retry_all
        #{pile_up("Exclusive", 2, 4)}#{pile_up("LimitedExclusive", 3, 4)}
      RUBY
      workers = Array.new(2) { worker("-c", 4, lease: 300) }
      eventually { entries("schedule").size == 9 }
      expect(await_events("start", 3).map { _1["id"] }.sort).to eq [1, 2, 3]
      client("Sidekiq::ScheduledSet.new.find { _1.args == [1] }.delete")
      open_gate
      await_events("done", 11)
      workers.each(&:stop)
      expect([ids.tally, ids("overlap"), job_errors, redis.call("GET", "stat:failed").to_i]).to eq [{ 1 => 3, 2 => 4, 3 => 4 }, [], [], 0]
      expect(own_keys.grep(/:unique(:|-turn)/)).to be_empty
    end

    it "go on when the one that runs crashes" do
      client(pile_up("Exclusive", 1, 3))
      worker(lease: 1).tap { eventually { entries("schedule").size == 2 } }.kill
      open_gate
      worker(lease: 1)
      await_events("done", 3)
      expect(ids("overlap")).to be_empty
    end
  end

  it "An Active Job says whether it was dropped, with either adapter" do
    adapters = [Gem::Specification.find_by_name("activejob"), Gem::Specification.find_by_name("sidekiq")]
               .map { File.join(_1.gem_dir, "lib/active_job/queue_adapters/sidekiq_adapter.rb") }.select { File.exist?(_1) }
    adapters.each do |adapter|
      redis.call("FLUSHALL")
      setup = "require 'stringio'; require 'active_job'; require 'active_record'; require #{adapter.inspect}\n#{<<~RUBY}"
        ActiveJob::Base.include(Sidekiq::Job::Options, ActiveJob::EnqueueAfterTransactionCommit)
        ActiveJob::Base.queue_adapter = :sidekiq
        ActiveJob::Base.logger = Logger.new($log = StringIO.new)
        ActiveRecord::Base.establish_connection(adapter: "sqlite3", database: ":memory:")
        class Refresh < ActiveJob::Base
          self.enqueue_after_transaction_commit = :always
          sidekiq_options unique_for: 600
        end
      RUBY
      script("Refresh.perform_later(1) && nil", setup:)
      expect(script(<<~RUBY, setup:)).to eq [false, 1, [false, true, false], [true, false], [true, true], [false, true]]
        first = Refresh.new(1)
        results = [first.enqueue, $log.string.scan(/Failed enqueuing Refresh.*unique lock/).size]
        results << [1, 2, 2].map { Refresh.new(_1) }.tap { ActiveJob.perform_all_later(_1) }.map(&:successfully_enqueued?)
        results << ActiveRecord::Base.transaction { Array.new(2) { Refresh.perform_later(3) } }.map(&:successfully_enqueued?)
        Sidekiq::Queue.new.clear
        results << [first.enqueue.equal?(first), first.enqueue_error.nil?]
        require "sidekiq/testing"
        results << Array.new(2) { !Refresh.perform_later(4) }
      RUBY
    end
  end

  it "A large bulk push is many short scripts" do
    jids = client("Unique.perform_bulk([*1..3000, 1].zip, batch_size: 10_000)")
    expect([jids.compact.size, jids.last, queued_ids == [*1..3000], redis.command_counts["evalsha"]]).to eq [3000, nil, true, 7]
    client("Unique.perform_bulk((1..8).map { [_1, 'x' * 400_000] })")
    expect(redis.command_counts["evalsha"]).to eq 11
  end

  it "A lock follows a job that is rescheduled" do
    client("[Unique, Perishable].each { _1.perform_in(60, 1) }; Sidekiq::ScheduledSet.new.to_a.each { _1.reschedule(Time.now + 7200) }")
    expect(entries("schedule").to_h { [_1["class"], life_of(_1)] }).to match("Unique" => be > 7700, "Perishable" => -2)
  end

  it "A lock follows a job that sidekiq-throttled reschedules" do
    client("Unique.perform_async('limited')")
    worker(setup: fixture("stand_ins") + <<~RUBY)
      StandIns.throttling(requeue: :reschedule_throttled)
      Sidekiq::Throttled::Strategy.define_method(:retry_in) { |_| 7200 }
    RUBY
    expect(life_of(eventually { entries("schedule").first })).to be > 7700
  end

  it "Under another gem's fetcher, a chain goes on, and :start ends the lock" do
    client("Chained.perform_async('async'); UniqueUntilStart.perform_async(1)")
    worker(setup: "#{fixture("stand_ins")}StandIns.fetch_class")
    await_events("link", 3)
    await_events("start")
    eventually { own_keys.grep(/:unique[:-]/).empty? }
  end

  it "The same holds under Sidekiq::Testing" do
    expect(client(<<~RUBY, env: { "REDIS_URL" => "redis://127.0.0.1:#{port}" })).to eq [1, [false, true], [true, false], [true, true, false]]
      require "sidekiq/testing"
      %w[async twice bulk batch].each { Chained.perform_async(_1) }
      Chained.drain
      Sidekiq::Testing.inline! { ActiveChained.perform_later("active") }
      Unique.perform_async(1)
      results = [Batch.new.jobs { 2.times { Unique.perform_async(1) } }.size]
      results << [Perishable.perform_in(3600, 1), Perishable.perform_async(1)].then { [_1.first.nil?, !_1.last.nil?] }
      Perishable.clear
      start = Time.now
      at = ->(seconds) { Time.define_singleton_method(:now) { start + seconds } }
      results << [0, 50].map { at.call(_1) && !Perishable.perform_async("stands in").nil? }
      at.call(70)
      results << [Perishable.drain.then { true }, !Perishable.perform_async("new").nil?, !Perishable.perform_async("new").nil?]
    RUBY
    expect([ids("link").tally.values, ids]).to eq [[3] * 5, ["stands in"]]
  end
end
