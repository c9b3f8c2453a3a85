# frozen_string_literal: true

RSpec.describe "Pausing a class" do
  include WaitListProbes

  def output(*) = command(*).tap { expect(_1.wait).to be_success }.log

  def held = own_keys.grep(/:held(-first)?:/).sum { redis.call("LLEN", _1) }

  def await_held(count) = eventually { held == count && jobs_in_working_sets.zero? }

  it "warns of a class that no worker has and no job names, and pauses it all the same" do
    worker(setup: "module Billing; autoload :Lazy, 'missing'; end")
    push("Queued", queue: "unserved")
    redis.call("ZADD", "dead", 1, payload("Wrapper", wrapped: "Died"))
    # A worker that is slow to answer counts as not having the class.
    eventually { !output("pause", "--class", "Billing::Lazy").include?("warning") }
    expect(%w[Queued Died].map { output("pause", "--class", _1) }).to eq ["Queued is paused\n", "Died is paused\n"]
    expect(output("pause", "--class", "Billing::Quick")).to match(/is paused\n.*warning: no worker has a class Billing::Quick/)
    expect(output("pause", "--class", "UserMailer")).to include("warning: if UserMailer is a mailer, its mail goes on")
  end

  it "holds its jobs while the queue goes on, and resumes them in order" do
    worker("-c", 1, setup: "class Other < Quick; end")
    expect([output("pause", "--class", "Quick"), output("pause", "--class", "::Quick")])
      .to match [start_with("Quick is paused\n"), start_with("Quick was paused already\n")]
    push_raw(*(1..3000).map { payload(_1 % 10 == 0 ? "Other" : "Quick", _1, { class: "Quick" }) })
    others, paused = (1..3000).partition { _1 % 10 == 0 }
    await_events("done", 300)
    await_held(2700)
    expect([ids, script("Sidekiq::Oxide.paused_classes")]).to eq [others, { "Quick" => 2700 }]
    expect(output("status")).to match(/Paused classes\n.*\n +Quick +2,?700 /)

    expect([output("resume", "--class", "Quick"), output("resume", "--class", "Quick")]).to eq ["Quick is resumed\n", "Quick was not paused\n"]
    await_events("done", 3000)
    await_no_leftovers
    expect(ids).to eq others + paused
  end

  it "takes back what a worker has buffered, and loses none in a flood" do
    worker("-c", 1, setup: "class Pausing < Quick; def perform = Sidekiq::Oxide.pause_class(Quick); end")
    push_raw(*(1..1000).map { payload("Quick", _1) }, payload("Pausing"), *(1001..10_000).map { payload("Quick", _1) })
    eventually { held.positive? && queued.empty? && jobs_in_working_sets.zero? }
    expect(ids.size + held).to eq 10_000
    script("Sidekiq::Oxide.resume_class(Quick)")
    await_events("done", 10_000)
    expect(ids).to eq (1..10_000).to_a
  end

  it "holds an Active Job's class, and not the others in the same wrapper" do
    script("Sidekiq::Oxide.pause_class(Flaky); Flaky.perform_later(0); ActiveOneAnAccount.perform_later('other', account: 1); nil",
           setup: fixture("limited_jobs"))
    open_gate
    worker
    await_events("done")
    await_held(1)
    expect(ids).to eq ["other"]
    script("Sidekiq::Oxide.resume_class('Flaky')")
    expect(await_events("done", 2).last["id"]).to eq 1
  end

  it "holds those that were waiting for a limit, and gives their turn to a class that shares it" do
    push_numbered("CallingPartner", 1..3)
    push("AlsoCallingPartner", 4)
    worker
    await_waiting(3)
    output("pause", "--class", "CallingPartner")
    push("CallingPartner", 5)
    open_gate
    await_events("done", 2)
    await_held(3)
    expect(ids).to eq [1, 4]
    output("resume", "--class", "CallingPartner")
    await_events("done", 5)
    await_no_leftovers
    expect([ids, most_at_once]).to eq [[1, 4, 2, 3, 5], 1]
  end

  it "runs each job once, or cancels it, while two workers see pauses come and go" do
    open_gate
    2.times { worker }
    jobs = (1..3000).map { payload(%w[Quick TwoAnAccount Fair][_1 % 3], _1, _1 % 7) }
    cancelled = (10..3000).step(100).to_h { [_1, JSON.parse(jobs[_1 - 1])["jid"]] }
    states = script(<<~RUBY)
      oxide = Sidekiq::Oxide
      #{jobs}.each_slice(100).zip(#{cancelled.values}, %w[Quick TwoAnAccount Fair].cycle).map do |slice, jid, name|
        Sidekiq.redis { _1.call("SADD", "queues", "default") && _1.call("LPUSH", "queue:default", *slice) }
        oxide.pause_class(name) or oxide.resume_class(name)
        oxide.cancel(jid)
      end.tap { oxide.paused_classes.each_key { |name| oxide.resume_class(name) } }
    RUBY
    eventually { queued.empty? && jobs_in_working_sets.zero? && leftover_keys.grep_v(/:(cancelled|answers)/).empty? }
    removed = cancelled.keys.zip(states).filter_map { |id, state| id if %w[queued waiting held].include?(state) }
    expect((ids - cancelled.keys).sort).to eq (1..3000).to_a - cancelled.keys
    expect([removed.any?, ids & removed]).to eq [true, []]
  end

  it "keeps sidekiq-unique-jobs' reaper from the lock of a held or waiting job, and frees the others however many wait" do
    setup = fixture("stand_ins/unique_jobs")
    # The stand-in reaps as a worker starts.
    reap = -> { start_worker("-q", "none", setup:).kill }
    output("pause", "--class", "Quick")
    jobs = [["Quick", 1], ["CallingPartner", 2], ["CallingPartner", 3]].map { |name, id| payload(name, id, lock_digest: "lock-#{id}") }
    worker(setup:)
    redis.call("SADD", "digests", "lock-1", "lock-2", "lock-3", "orphan")
    push_raw(*jobs)
    eventually { held == 1 && jobs_in_wait_lists == 1 && ids("start") == [2] }
    reap.call
    expect(redis.call("SMEMBERS", "digests")).to contain_exactly("lock-1", "lock-2:RUN", "lock-3")

    output("resume", "--class", "Quick")
    open_gate
    expect([await_events("done", 3).map { _1["id"] }.sort, events("dropped")]).to eq [[1, 2, 3], []]

    output("pause", "--class", "Quick")
    push_raw(*(1..1001).map { payload("Quick", _1, lock_digest: "held-#{_1}") })
    await_held(1001)
    redis.call("SADD", "digests", "orphan", "held-1", "held-1001")
    reap.call
    expect(redis.call("SMEMBERS", "digests")).to contain_exactly("held-1", "held-1001")
  end

  context "with held jobs" do
    let!(:holder) do
      output("pause", "--class", "Quick")
      push_many("Quick", 1..1200)
      start_worker("-c", 1).tap { await_held(1200) }
    end

    it "runs them if a resume was cut short" do
      redis.call("SREM", "oxide:v1:paused-classes", "Quick")
      push("Quick", 1201)
      await_events("done", 1200)
      await_no_leftovers
      expect(ids - [1201]).to eq (1..1200).to_a
    end

    it "returns them at a resume with no worker running" do
      holder.stop
      push("Quick", 1201)
      output("resume", "--class", "Quick")
      expect([queued_ids, leftover_keys]).to eq [(1..1201).to_a, []]
    end

    it "releases them to a stock worker, but not while a worker would hold them again" do
      refused = command("release")
      expect([refused.wait.exitstatus, refused.log, held]).to match [1, /would hold the jobs of paused classes again/, 1200]
      holder.stop
      expect(output("release")).to eq "Returned 1,200 jobs to default\n"
      start_worker("-c", 1, oxide: false)
      await_events("done", 1200)
      expect([ids, own_keys.grep(/held/)]).to eq [(1..1200).to_a, []]
    end

    it "deletes them with their queue" do
      script("Sidekiq::Queue.new.clear")
      expect(own_keys.grep(/held/)).to be_empty
    end

    it "names a stock worker, which runs the new jobs that it fetches and leaves the held ones" do
      stock = start_worker(oxide: false)
      eventually { redis.call("SCARD", "processes") == 2 }
      expect(output("pause", "--class", "Quick")).to match(/warning: Quick is paused, but not for .*: "[^"]*:#{stock.pid}:\h+"\n\z/)
      holder.stop
      push("Quick", "new")
      await_events("done")
      expect([ids, held]).to eq [["new"], 1200]
      output("resume", "--class", "Quick")
      await_events("done", 1201)
    end
  end

  it "needs no Redis under Sidekiq::Testing" do
    expect(script(<<~RUBY, env: { "REDIS_URL" => "redis://127.0.0.1:#{port}" })).to eq [true, false, { "Quick" => 0 }, true, {}]
      require "sidekiq/testing"
      oxide = Sidekiq::Oxide
      [oxide.pause_class(Quick), oxide.pause_class(:Quick), oxide.paused_classes, oxide.resume_class("Quick"), oxide.paused_classes]
    RUBY
  end

  it "refuses what is no class's name, and more than 100 classes" do
    names = %([nil, '', 'quick', 'A@b', 'A' * 256, Class.new, "A\\n"])
    expect(script("#{names}.map { Sidekiq::Oxide.pause_class(_1) rescue $!.class }")).to all(eq("ArgumentError"))
    expect(script("(0..100).map { Sidekiq::Oxide.pause_class(\"Job\#{_1}\") rescue $!.message }.uniq")).to match [true, /100 classes are paused/]
    expect(command("pause", "mail", "--class", "Quick").tap(&:wait).log).to include("not both")
  end
end
