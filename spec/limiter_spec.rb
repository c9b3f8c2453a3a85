# frozen_string_literal: true

RSpec.describe "Sidekiq::Oxide::Limiter" do
  let(:setup) { <<~RUBY }
    #{fixture("active_jobs")}
    Limiter = Sidekiq::Oxide::Limiter
    def attempt(limiter, **) = (limiter.within_limit(**) { true } rescue $!.is_a?(Limiter::OverLimit) ? $!.retry_in : raise)
  RUBY

  def client(code, **) = script(code, setup:, **)

  it "lets so many blocks run at once, across processes, and wakes those that wait" do
    code = <<~RUBY
      limiter = Limiter.concurrent(:export, 2, wait_timeout: 60).freeze
      Array.new(3) { Thread.new { 5.times { limiter.within_limit { note("start"); await_gate; note("done") } } } }.each(&:join).size
    RUBY
    processes = Array.new(2) { start_script(code, setup:) }
    await_events("start", 2)
    open_gate
    processes.each { finish(_1) }
    running = events.each_with_object([0]) { |event, counts| counts << (counts.last + (event["kind"] == "start" ? 1 : -1)) }
    expect([running.max, ids.size]).to eq [2, 30]
    eventually { own_keys.empty? }
  end

  it "frees a slot when its block raises, or after lock_timeout if its process dies" do
    expect(client("l = Limiter.concurrent('a', 1, wait_timeout: 0); (l.within_limit { raise } rescue nil); l.within_limit { 7 }")).to eq 7
    start_script("Limiter.concurrent('a', 1, lock_timeout: 1).within_limit { Process.kill('KILL', Process.pid) }", setup:).wait
    expect(client("Limiter.concurrent('a', 1, wait_timeout: 30).within_limit { 8 }")).to eq 8
  end

  it "raises OverLimit with its limiter after wait_timeout, or skips the block under policy: :ignore" do
    expect(client(<<~RUBY)).to eq [["a", "a is over its limit of 1"], nil]
      Limiter.concurrent("a", 1).within_limit do
        [(Limiter.concurrent("a", 1, wait_timeout: 0.3).within_limit { 1 } rescue [$!.limiter.name, $!.message]),
         Limiter.concurrent("a", 1, wait_timeout: 0, policy: :ignore).within_limit { 1 }]
      end
    RUBY
  end

  it "says when a window, a bucket and a leaky limiter have room again" do
    window, bucket, leaky = client("%i[window bucket leaky].map { |type| Array.new(5) { attempt(Limiter.send(type, 'a', 4, 31_000_000)) } }")
    expect([window, bucket, leaky]).to all start_with(true, true, true, true)
    ends = [31_000_000, 31_000_000 - (Time.now.to_i % 31_000_000), 31_000_000 / 4]
    expect([window, bucket, leaky].map(&:last)).to match(ends.map { be_within(600).of(_1) })
    expect(redis.call("ZRANGE", "oxide:v1:lapsing", 0, -1)).to match_array(own_keys.grep(/:limiter:/)).and have_attributes(size: 3)
  end

  it "waits for a window's room, and charges what a block has used" do
    client("12.times { |i| note('before', i); Limiter.window('a', 4, 0.3).within_limit { note('start', i) } }")
    expect(events("start").drop(4).zip(events("before")).map { _1["at"] - _2["at"] }).to all be >= 0.3
    expect(client("[3, 3, 2].map { attempt(Limiter.window('b', 5, :day), used: _1) }")).to match [true, Float, true]
  end

  it "keeps a bounded record of a rate, however much is used, and counts what version 0.2.0 has charged" do
    lapse = (Time.now.to_f + 600) * 1000
    redis.call("ZADD", "oxide:v1:limiter:slots:window/86400000/a", lapse, "old:1", lapse, "old:2")
    expect(client(<<~RUBY)).to match [[true], be_within(300).of(600), be_within(300).of(86_400), true, Float]
      limiter = Limiter.window("a", 1_000_000, :day, wait_timeout: 0)
      [Array.new(2500) { attempt(limiter, used: 399) }.uniq, *[2499, 2501, 2498, 1].map { attempt(limiter, used: _1) }]
    RUBY
    expect(redis.call("ZCARD", "oxide:v1:limiter:charges:window/86400000/a")).to be_between(1000, 1003)
  end

  it "needs no Redis to be made, when it is unlimited or under Sidekiq::Testing" do
    expect(client(<<~RUBY, env: { "REDIS_URL" => "redis://127.0.0.1:#{port}" })).to eq [1, [true, true]]
      limiter = Limiter.bucket("a", 1, :minute)
      [Limiter.unlimited("b", 1, ttl: 5).within_limit { 1 }, require("sidekiq/testing") && Array.new(2) { attempt(limiter) }]
    RUBY
  end

  it "refuses a wrong option by name" do
    wrong = { "window('a b', 1, 1)" => /\Aname of/, "window('a', 0, 1)" => /\Asize of/, "leaky('a', 1, :week)" => /\Aspan of/,
              "bucket('a', 1, nil)" => /\Aspan of/,
              "concurrent('a', 1, wait: 1)" => /\Await is not/, "concurrent('a', 1, policy: :skip)" => /\Apolicy of/,
              "concurrent('a', 1) {}" => /within_limit/, "window('a', 2, 1).within_limit(used: 3) {}" => /\Aused of/ }
    expect(client("[#{wrong.keys.map { "(Limiter.#{_1} rescue $!.message)" }.join(", ")}]")).to match wrong.values
  end

  it "refuses a wrong setting by name, and keeps the ones it had" do
    wrong = { "errors << 'Net::ReadTimeout'" => /\Aerrors in/, "errors << String" => /\Aerrors in/, "errors = IOError" => /\Aerrors in/,
              "backoff = 5" => /\Abackoff in/ }
    calls = wrong.keys.map { |change| "(Limiter.configure { _1.#{change} } rescue $!.message)" }
    expect(client("Limiter.configure { _1.errors << IOError }; [#{calls.join(", ")}, Limiter.settings.errors.map(&:name)]"))
      .to match [*wrong.values, ["IOError"]]
  end

  describe "in a job" do
    let(:jobs) { <<~RUBY }
      #{setup}
      class Calling < Quick
        def perform(id, span, options = {}) = Limiter.window("partner", 2, span, wait_timeout: 0, **options.transform_keys(&:to_sym)).within_limit { super(id) }
      end
      class ActiveCalling < ActiveJob::Base
        def perform(...) = Calling.new.perform(...)
      end
    RUBY

    it "reschedules each refused job under its jid, for a time of its own, with no failure" do
      jids = (1..6).map { push("Calling", _1, 3600, retry: false) }
      start_worker("-c", 1, setup: jobs)
      eventually { entries("schedule").size == 4 }
      waits = redis.call("ZRANGE", "schedule", 0, -1, "WITHSCORES").map { _1.last - Time.now.to_f }
      expect(waits).to match([3600, 5400, 7200, 9000].map { be_within(300).of(_1) })
      expect([entries("schedule").map { _1.values_at("jid", "overrated") }, events("error"), events("death")]).to eq [jids.drop(2).product([1]), [], []]
    end

    it "gives the times of deleted jobs to the next that are refused" do
      hours = -> { redis.call("ZRANGE", "schedule", 0, -1, "WITHSCORES").map { ((_1.last - Time.now.to_f) / 3600).round } }
      refuse = lambda do |count|
        expected = entries("schedule").size + count
        count.times { push("Calling", _1, 7200) }
        eventually { entries("schedule").size == expected && redis.call("ZRANGE", own_keys.grep(/bookings/).first, 0, -1).grep(/pending/).empty? }
        hours.call
      end
      2.times { push("Calling", _1, 7200) }
      start_worker(setup: jobs)
      await_events("done", 2)
      expect(refuse.call(12)).to eq [*2..13]
      redis.call("ZREMRANGEBYRANK", "schedule", 2, 8)
      expect(refuse.call(2)).to eq [2, 3, 4, 5, 11, 12, 13]
      redis.call("DEL", "schedule")
      expect(refuse.call(3)).to eq [2, 3, 4]
    end

    it "runs them all in the end, Active Jobs too, and a waiter waits for that" do
      start_worker(setup: jobs)
      expect(script(<<~RUBY, setup: jobs)).to eq 8
        Sidekiq::Oxide::JobWaiter.track { 4.times { Calling.perform_async(_1, 0.2); ActiveCalling.perform_later(_1, 0.2) } }.result(30).succeeded.size
      RUBY
      expect([ids.size, events("error")]).to eq [8, []]
    end

    it "fails a job in the usual way past `reschedule`, and lets its retry wait as often again" do
      (1..3).each { push("Calling", _1, 3600, { reschedule: 2 }, overrated: 2) }
      start_worker(setup: jobs)
      expect(eventually { entries("retry").first }).to include("error_class" => "Sidekiq::Oxide::Limiter::OverLimit")
      { "retry" => 1, "schedule" => 2 }.each do |set, count|
        make_due(set)
        eventually { entries("schedule").map { _1.values_at("overrated", "retry_count") } == [[count, 0]] }
      end
      make_due("schedule")
      eventually { entries("retry").map { _1["retry_count"] } == [1] }
    end

    it "shows a refusal only to handlers that name it, and counts it as no failure" do
      app = <<~RUBY
        #{jobs}
        Limiter.configure { _1.errors << IOError }
        FULL = Limiter.window("full", 1, :hour, wait_timeout: 0)
        class Careless < ActiveJob::Base
          def perform(error = nil) = error ? raise(IOError) : 2.times { FULL.within_limit {} }
        end
        class Retrying < Careless; retry_on(StandardError, attempts: 1) { note("handled", "retry_on") }; end
        class Discarding < Careless; discard_on(Exception) { note("handled", "discard_on") }; after_discard { note("handled", "after") }; end
        class Nesting < Retrying; def perform = Discarding.perform_now; end
        class Naming < Careless
          rescue_from(Limiter::OverLimit, IOError) { note("handled", _1.class.name) }
          rescue_from(StandardError) { note("handled", "rescue_from") }
        end
        class Plain < Quick; def perform = Careless.new.perform; end
        autoload :Lazy, #{write("lazy.rb", "class Lazy < Quick; sidekiq_limit rate: 1, per: 3600; end").inspect}
        class Tracker
          def call(*)
            yield
            note("returned")
          rescue Limiter::OverLimit => e
            note("named", e.limiter.name)
            raise
          rescue => e
            note("handled", "middleware")
            raise
          end
        end
        config.server_middleware { _1.add(Tracker) }
        config[:reloader] = ->(&job) { begin; job.call; rescue Exception; note("handled", "reloader"); raise; end }
      RUBY
      script("[Retrying, Discarding, Naming].each { |job| job.perform_later; job.perform_later(true) }; Nesting.perform_later; Plain.perform_async", setup: app)
      push_many("Lazy", 1..2)
      process = start_worker("-c", 1, setup: "#{app}Limiter.configure { _1.backoff = ->(*) { 3600 } }")
      eventually { entries("schedule").size == 6 && redis.call("HGET", "oxide:v1:blocked-counts:default", "Lazy") }
      process.stop
      expect([ids("handled"), ids("named"), events("returned").size]).to eq [%w[Sidekiq::Oxide::Limiter::OverLimit IOError], ["full"] * 4, 3]
      failures = redis.call("KEYS", "j|*").flat_map { redis.call("HKEYS", _1) }.grep(/\|f\z/)
      expect([redis.call("GET", "stat:failed").to_i, failures, process.log.scan(/: fail|Error performing/), job_errors]).to eq [0, [], [], []]
    end

    it "counts refusals only while a job makes no progress, and never starts one with rerun: false again" do
      app = <<~RUBY
        #{jobs}
        Limiter.configure { _1.backoff = ->(*) { 0 } }
        def refuse = raise(Limiter::OverLimit.new(Limiter.window("a", 1, 1, reschedule: 2)))
        class Walking
          include Sidekiq::IterableJob
          def build_enumerator(_stuck_at, cursor:) = array_enumerator([*1..6], cursor:)
          def each_iteration(item, stuck_at) = @stepped || item == stuck_at ? refuse : @stepped = [note("step", [stuck_at, item])]
        end
        # Keeps its cursor as the job-iteration gem does.
        class ActiveWalking < ActiveJob::Base
          attr_accessor :cursor_position
          def serialize = super.merge("cursor_position" => cursor_position)
          def deserialize(data) = super.tap { self.cursor_position = data["cursor_position"] }
          def perform = (self.cursor_position = cursor_position.to_i + 1) < 6 ? refuse : note("done")
        end
        class Charging < Quick
          sidekiq_options rerun: false
          def perform = [note("charged"), refuse]
        end
        class ActiveStuck < ActiveJob::Base
          sidekiq_options retry: 0
          discard_on StandardError
          def perform = refuse
        end
        class ActiveCharging < ActiveJob::Base
          sidekiq_options rerun: false
          retry_on StandardError, wait: 0
          def perform = Charging.new.perform
        end
      RUBY
      [[0], [3]].each { push("Walking", *_1, retry: 0) }
      [0, 5].each { push("Charging", retry: _1) }
      script("[ActiveWalking, ActiveStuck, ActiveCharging].each(&:perform_later).size", setup: app)
      start_worker(setup: app)
      eventually { entries("dead").size == 5 && ids("step").include?([0, 6]) && events("done").any? }
      expect(entries("dead").map { _1["wrapped"] || _1["class"] }.sort).to eq %w[ActiveCharging ActiveStuck Charging Charging Walking]
      expect([ids("step").sort, events("charged").size]).to eq [[0].product([*1..6]) + [[3, 1], [3, 2]], 3]
    end

    it "reschedules a job that a plugin's fetcher took" do
      (1..3).each { push("Calling", _1, 3600) }
      start_worker("-c", 1, setup: "#{jobs}require 'sidekiq/fetch'; config[:fetch_class] = Class.new(Sidekiq::BasicFetch)")
      expect([eventually { entries("schedule").first }["args"].first, job_errors]).to eq [3, []]
    end

    it "warns of a backoff that returns no seconds, and waits as if there were none" do
      4.times { push("Refused", _1) }
      process = start_worker("-c", 1, setup: <<~RUBY)
        #{setup}
        Limiter.configure { _1.backoff = ->(_limiter, job, _error) { [Time.now + 5, nil, Float::NAN, 1.day][job["args"].first] } }
        class Refused < Quick
          def perform(_) = raise(Limiter::OverLimit.new(Limiter.window("a", 1, :hour), retry_in: 3600.0))
        end
      RUBY
      eventually { entries("schedule").size == 4 }
      waits = redis.call("ZRANGE", "schedule", 0, -1, "WITHSCORES").map { _1.last - Time.now.to_f }
      expect([waits, process.log.scan("backoff returned").size]).to match [[3600, 7200, 10_800, 86_400].map { be_within(300).of(_1) }, 3]
    end

    it "takes the app's own errors and backoff" do
      push("Failing")
      start_worker(setup: "#{setup}Limiter.configure { _1.errors << RuntimeError; _1.backoff = ->(_limiter, job, _error) { job['overrated'] * 5000 } }")
      eventually { entries("schedule").any? }
      expect(redis.call("ZRANGE", "schedule", 0, 0, "WITHSCORES").flatten.last - Time.now.to_f).to be_within(300).of(5000)
    end
  end
end
