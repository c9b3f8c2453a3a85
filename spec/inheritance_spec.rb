# frozen_string_literal: true

RSpec.describe "What a thread inherits" do
  let(:prelude) { "#{fixture("pools")}#{fixture("active_jobs")}Batch = Sidekiq::Oxide::Batch\nWaiter = Sidekiq::Oxide::JobWaiter\n" }

  # Each job's argument, and the description of its batch.
  report = <<~RUBY
    jobs = defined?(Sidekiq::Testing) ? Sidekiq::Queues["default"] : Sidekiq::Queue.new.map(&:item)
    jobs.map { |job| [job["args"].first.then { _1.is_a?(Hash) ? _1["arguments"].first : _1 }, job["bid"] && Batch::Status.new(job["bid"]).then { [_1.description, _1.parent_bid && "child"].compact.join(" ") }] }.to_h
  RUBY
  batch = "def batch(name, &) = Batch.new.tap { _1.description = name }.jobs(&)\n"

  { "in Redis" => "", "in tests" => "require 'sidekiq/testing'\n" }.each do |where, testing|
    it "is no batch for a thread that outlives the block, whether or not that raises, #{where}" do
      process = start_script(<<~RUBY, setup: prelude + testing + batch)
        %w[ends raises].each do |how|
          pool = LazyPool.new
          batch(how) do
            Quick.perform_async("own \#{how}")
            Thread.new { Quick.perform_async("thread \#{how}") }.join
            Thread.new { batch("made") { Quick.perform_async("thread's batch \#{how}") } }.join
            pool.run { (argument = +"pool \#{how}").then { Quick.perform_async(argument) && argument.clear } }
            pool.run { Flaky.perform_later("active \#{how}") }
            pool.run { batch("other") { Quick.perform_async("pool's batch \#{how}") } }
            raise IOError if how == "raises"
          end
        rescue IOError
        end
        batch("outer") do
          thread, go = nil, Thread::Queue.new
          batch("inner") { Thread::Queue.new.tap { |pushed| thread = Thread.new { (pushed << Quick.perform_async("between")) && go.pop } }.pop }
          go.close && thread.join
        end
        #{report}
      RUBY
      expect(finish(process)).to eq(
        "own ends" => "ends", "thread ends" => "ends", "thread's batch ends" => "made child", "between" => "outer",
        **%w[ends raises].flat_map { [["pool #{_1}", nil], ["active #{_1}", nil], ["pool's batch #{_1}", "other"]] }.to_h
      )
      expect(process.log.scan("does not wait for 3 jobs from a thread that outlived").size).to eq 2
    end
  end

  it "is the poster's block on concurrent-ruby's pools, so another request's push goes out at once" do
    process = start_script(<<~RUBY, setup: prelude + batch)
      go = Thread::Queue.new
      request = Thread.new { go.pop && on_shared_pool { Quick.perform_async("request") } }
      early = nil
      tracker = Waiter.track do
        batch("first") do
          on_shared_pool { nil }
          (go << true) && request.join
          early = Sidekiq::Queue.new.size
          own = Concurrent::FixedThreadPool.new(2)
          2.times { |index| own.post { Quick.perform_async("own pool \#{index}") } }
          own.shutdown && own.wait_for_termination
        end
      end
      batch("second") { on_shared_pool { Quick.perform_async("missed") } }
      [early, tracker.result(0).total, begin\n#{report}end]
    RUBY
    expect(finish(process)).to eq [1, 2, { "request" => nil, "own pool 0" => "first", "own pool 1" => "first", "missed" => nil }]
    expect(process.log.scan(/does not wait for \d+ jobs?/)).to eq ["does not wait for 1 job"]
  end

  it "is no tracker for a thread that outlives the block" do
    process = start_script(<<~RUBY, setup: prelude + batch)
      plain, inner, outer = Array.new(3) { LazyPool.new }
      work = ->(pool) { Thread.new { Quick.perform_async }.join && pool.run { Quick.perform_async } }
      trackers = [Waiter.track { work.(plain) }, Waiter.track { batch("inner") { work.(inner) } }]
      batch("outer") { trackers << Waiter.track { work.(outer) } }
      [trackers.map { _1.result(0).total }, Sidekiq::Queue.new.size]
    RUBY
    expect([finish(process), process.log]).to match [[[1, 1, 1], 6], /track does not follow 1 job from a thread/]
  end

  it "starts every job of a streaming block's threads that it has taken" do
    expect(script(<<~RUBY, setup: prelude)).to eq [4, 5]
      pool, streamed = LazyPool.new, nil
      begin
        Batch.new.tap { _1.autoflush = 2 }.jobs do
          5.times { pool.run { Quick.perform_async } }
          streamed = Sidekiq::Queue.new.size
          raise IOError
        end
      rescue IOError
        [streamed, Sidekiq::Queue.new.size]
      end
    RUBY
  end

  it "is the job that posted the task, and not the one that started the pool's thread" do
    push_struck(2, "AskingOnPool", "first")
    start_worker(setup: fixture("pools"))
    await_events("asked")
    push("AskingOnPool", "second")
    expect(await_events("asked", 2).map { _1["id"] }).to eq [["first", 2], ["second", 0]]
  end

  it "is not its caller's transaction, for a job that a test runs" do
    expect(script(<<~RUBY, setup: "#{prelude}#{fixture("transactions")}require 'sidekiq/testing'")).to match [[2, 2, "caller's", 2, 2], /cannot run inside/]
      class NullAdapter; def create_savepoint(*) = nil; def release_savepoint(*) = nil; end
      SEEN = []
      class Deferred; def perform(text = nil) = (SEEN << text if text); end
      class Splitting < Deferred
        def perform
          work = -> { Deferred.perform_async && ActiveRecord::Base.transaction { Deferred.perform_async } }
          SEEN << Batch.new.jobs(&work).size << Waiter.track(&work).result(0).total
        end
      end
      class InOwnTransaction < Splitting; def perform = ActiveRecord::Base.transaction { super }; end
      push = ->(job_class) { Sidekiq::Client.new.push("class" => job_class, "args" => []) }
      Sidekiq::Testing.inline! { ActiveRecord::Base.transaction { Deferred.perform_async("caller's") && push.(Splitting) } }
      push.(Splitting)
      ActiveRecord::Base.transaction { Splitting.drain }
      [SEEN, (Sidekiq::Testing.inline! { push.(InOwnTransaction) } rescue $!.message)]
    RUBY
  end
end
