# frozen_string_literal: true

RSpec.describe "A job that is removed before it runs" do
  include Batches

  let(:helpers) { fixture("removal") }

  it "loses its lock, its batch's wait and its waiter's, whichever way it goes" do
    ways = client("WAYS.to_h { |name, (delay, way)| [name, tied_job(name, delay).tap(&way).ends] }", setup: helpers)
    expect(ways).to eq(ways.transform_values { %w[lock batch waiter] }).and have_attributes(size: be >= 9)
  end

  it "ends in the one script that removes it" do
    counts = client(<<~RUBY, setup: helpers)
      { nil => -> { queued(_1).method(:delete) }, 60 => -> { scheduled(_1).method(:delete) } }.map do |delay, deletion|
        Array.new(2) { |round| tied_job("\#{delay} \#{round}", delay) }.map { |job| requests_in(&deletion.call(job)) }.last
      end
    RUBY
    expect(counts).to eq [1, 1]
  end

  it "gives Sidekiq's API stock's results, if it has no ties" do
    code = <<~RUBY
      Sidekiq.redis { _1.call("FLUSHALL") }
      (1..130).each { Quick.perform_at(4e9 + (_1 / 2), _1) && Quick.perform_async(_1) }
      set, queue = Sidekiq::ScheduledSet.new, Sidekiq::Queue.new
      one, two, three, four, five = set.first(5)
      results = [one.delete, one.delete, set.delete(two.score, two.jid), set.delete(0, "none"), queue.first.then { [_1.delete, _1.delete] }]
      [three.kill, four.add_to_queue, five.retry]
      set = Sidekiq::ScheduledSet.new
      [set, queue].each { |jobs| jobs.each { _1.delete if _1.args.first.even? } }
      [results, *[set, queue, Sidekiq::DeadSet.new].map { |jobs| [jobs.map(&:args), jobs.clear, jobs.size] }, Sidekiq::Queue.all]
    RUBY
    expect(script(code)).to eq script(code, oxide: false)
  end

  it "tells a waiter of a clearing, where no job has a lock or a batch" do
    failed = client(<<~RUBY)
      tracker = Sidekiq::Oxide::JobWaiter.track { Quick.perform_bulk(Array.new(300) { [_1] }); Quick.perform_in(60, 1) }
      [Sidekiq::Queue.new.💣, Sidekiq::ScheduledSet.new.💣, tracker.result(0).failed.size, Sidekiq::Queue.all]
    RUBY
    expect(failed).to eq [true, true, 301, []]
  end

  it "goes on if it was copied first, and ends with its copy" do
    ends = client(<<~RUBY, setup: helpers)
      MOVES.to_h do |name, (delay, move)|
        job = tied_job(name, delay).tap(&move)
        [name, [job.ends, Sidekiq::Queue.new("fast").clear && job.ends]]
      end
    RUBY
    expect(ends).to eq(ends.transform_values { [[], %w[lock batch waiter]] })
  end

  it "succeeds for its batch and its waiter after a move, whether it is copied or deleted first" do
    open_gate
    moving = start_client(<<~RUBY, setup: helpers)
      tracker = Sidekiq::Oxide::JobWaiter.track do
        fill_batch { [Unique.perform_async(1), Unique.perform_async(2), Unique.perform_in(60, 3), Unique.perform_in(60, 4)] }
      end
      Sidekiq::Queue.new.each { |job| job.args == [1] ? copy(job.item) && job.delete : job.delete && copy(job.item) }
      Sidekiq::ScheduledSet.new.scan('"args":\\[3') { |job| job.delete && copy(job.item) }
      Sidekiq::ScheduledSet.new.each { |job| job.delete && copy(job.item) }
      note("moved")
      tracker.result(30).succeeded.size
    RUBY
    await_events("moved")
    worker("-q", "fast", "-q", "default")
    expect([finish(moving), callbacks_until("b finish"), ids.sort]).to eq [4, ["b complete", "b success", "b finish"], [1, 2, 3, 4]]
    expect(own_keys.grep(/:copy:|:undecided/)).to be_empty
  end

  it "gives way to an equal job in the block that deletes it, and ends though that process dies" do
    start_client(<<~RUBY).wait
      fill_batch { Unique.perform_async(1) }
      Sidekiq::Queue.new.each { |job| job.delete && note("pushed", Unique.perform_in(600, 1)) && Process.kill("KILL", Process.pid) }
    RUBY
    make_due("oxide:v1:undecided")
    worker("-c", 1, lease: 2)
    expect([ids("pushed"), callbacks_until("b finish")]).to match [[String], ["b death", "b complete", "b finish"]]
  end

  %i[wrapped aliased].product(%i[before after]) do |style, order|
    it "is seen by another gem's patches, #{style} #{order} ours" do
      other = "#{fixture("stand_ins/api_patches")}ApiPatches.#{style}\n"
      loading = order == :before ? "#{other}require 'sidekiq/oxide'\n" : "require 'sidekiq/oxide'\n#{other}"
      result = script(<<~RUBY, oxide: false, setup: loading + fixture("batches") + helpers)
        WAYS.slice("delete", "clear", "delete an entry", "clear a set").map do |name, (delay, way)|
          job = tied_job(name, delay).tap(&way)
          [job.ends, ApiPatches::SEEN.include?(job.jid)]
        end
      RUBY
      expect(result).to eq [[%w[lock batch waiter], true]] * 4
    end
  end

  %w[unique_jobs active_job_uniqueness].product(RealGems::ORDERS) do |name, order|
    it "ends beside the real #{RealGems::FEATURES[name]}, loaded #{order} ours, which frees its own locks" do
      needs_gem(RealGems::FEATURES[name])
      ends = script(<<~RUBY, oxide: false, setup: in_order(order, plugin(name)) + fixture("batches") + helpers)
        WAYS.slice("delete", "clear", "delete an entry", "delete by jid", "clear a set", "kill").map do |name, (delay, way)|
          [tied_job(name, delay).tap(&way).ends, their_locks_after(delay, way)]
        end
      RUBY
      expect(ends).to eq [[%w[lock batch waiter], [1, 0]]] * 6
    end
  end

  it "is seen by another gem's patches as the command discards it" do
    jids = client("[tied_job(1, 60), tied_job(2, 60)].map(&:jid)", setup: helpers)
    %w[retry dead].each { redis.call("ZADD", _1, 1e10, redis.call("ZPOPMIN", "schedule").flatten.first) }
    redis.call("ZADD", "dead", 1, "not JSON")
    app = "#{fixture("jobs")}#{fixture("stand_ins/api_patches")}ApiPatches.wrapped; at_exit { note('seen', ApiPatches::SEEN) }"
    discard = command("discard", "--all", "--yes", "-r", write("app.rb", app)).tap(&:wait)
    expect(discard.log).to include "Discarded 2 jobs", "1 job that could not be", "raised JSON::ParserError"
    expect([ids("seen").flatten.sort, own_keys.grep(/:unique:|batches:open/)]).to eq [jids.sort, []]
  end

  it "does not run if it goes while the scheduler has it in the client middleware" do
    client("%w[delete kill cancel clear].each { Quick.perform_in(60, _1) }")
    make_due("schedule")
    worker(setup: "#{helpers}config.client_middleware.add(SlowForDueJobs)\n")
    await_events("due")
    result = client(<<~RUBY)
      entries = Sidekiq::ScheduledSet.new.to_h { [_1.args.first, _1] }
      [entries["delete"].delete, entries["kill"].kill && 1, Sidekiq::Oxide.cancel(entries["cancel"].jid), Sidekiq::ScheduledSet.new.clear]
    RUBY
    redis.call("ZADD", "schedule", 0, payload("Quick", "last"))
    open_gate
    await_events("done")
    expect([result, ids, queued, entries("dead").size]).to eq [[1, 1, "scheduled", true], ["last"], [], 1]
  end

  it "ends if client middleware drops it as it comes due, though that pushes another job" do
    worker("-q", "other", setup: "#{helpers}config.client_middleware.add(DropsDueJobs)\n")
    job = start_client("job = tied_job('due', 60); note('pushed'); job.tracker.result(30); job.ends", setup: helpers)
    await_events("pushed")
    make_due("schedule")
    expect([finish(job), queued("audit").size]).to eq [%w[lock batch waiter], 1]
  end
end
