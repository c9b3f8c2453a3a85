# frozen_string_literal: true

require "digest"

RSpec.describe "sidekiq_limit" do
  include WaitListProbes

  describe "concurrency" do
    it "holds across workers, in order, for jobs that any client had queued" do
      open_gate
      2.times { worker(lease: 10) }
      push_numbered("OneAtATime", 1..300)
      await_events("done", 300)
      expect([ids("start"), most_at_once]).to eq [[*1..300], 1]
      await_no_leftovers
    end

    it "holds for each key, and a flood of one key leaves the threads to the others" do
      push_numbered("TwoAnAccount", 1..500) { "flood" }
      push_numbered("TwoAnAccount", 501..503) { "other" }
      worker("-c", 5)
      await_waiting(499)
      expect(await_events("start", 4).map { _1["id"] }).to contain_exactly(1, 2, 501, 502)
      open_gate
      await_events("done", 503)
      expect([most_at_once(1..500), most_at_once(501..503)]).to eq [2, 2]
    end

    it "holds beside a second limit of the class" do
      push_numbered("ThreeInAllAndOneAnAccount", 0...200) { _1 % 5 }
      2.times { worker(lease: 10) }
      await_waiting(197)
      await_events("start", 3)
      open_gate
      await_events("done", 200)
      accounts = (0...200).group_by { _1 % 5 }.values
      expect([most_at_once, accounts.map { most_at_once(_1) }, accounts.map { ids("start") & _1 }]).to eq [3, [1] * 5, accounts]
      await_no_leftovers
    end

    it "is shared by name, among classes, queues and workers that serve one each" do
      push_numbered("CallingPartner", 1..50)
      push_numbered("AlsoCallingPartner", 51..100, queue: "other")
      %w[default other].each { worker("-q", _1, lease: 600) }
      await_waiting(99)
      open_gate
      await_events("done", 100)
      expect(most_at_once).to eq 1
    end

    it "wakes an idle worker whose job waits for a slot that another queue's job frees" do
      push("CallingPartner", 1)
      %w[default other].each { worker("-q", _1, lease: 600) }
      await_events("start")
      push("AlsoCallingPartner", 2, queue: "other")
      await_waiting(1)
      # By the end of these, the worker has made every fetch that it owed the waiting job.
      (1..3).each { push("Quick", "free", queue: "other") && await_events("done", _1) }
      open_gate
      expect(await_events("done", 5).last["id"]).to eq 2
    end

    it "holds for an Active Job, by its arguments as perform gets them" do
      script("[[1, :a], [2, :a], [3, :b]].each { ActiveOneAnAccount.perform_later(_1, account: _2) }", setup: fixture("limited_jobs"))
      worker
      await_waiting(1)
      expect(await_events("start", 2).map { _1["id"] }).to contain_exactly(1, 3)
    end

    it "holds for a class that is loaded only by its first job, also after a restart" do
      lazy = "autoload :Lazy, #{write("lazy.rb", "class Lazy < Gated; sidekiq_limit concurrency: 1; end").inspect}"
      push_numbered("Lazy", 1..30)
      start_worker("-t", 1, setup: lazy).tap { await_waiting(29) }.stop
      expect([ids("start").size, jobs_in_wait_lists]).to eq [1, 30]
      File.write(File.join(dir, "events"), "")
      open_gate
      start_worker(setup: lazy)
      await_events("done", 30)
      expect(most_at_once).to eq 1
    end

    it "holds for jobs that already waited for a turn when it was deployed" do
      push_numbered("Fair", 1..20) { %w[a gate] }
      worker("-c", 1, "-t", 1).tap { await_waiting(19) }.stop
      File.write(File.join(dir, "events"), "")
      worker(setup: "Fair.sidekiq_limit concurrency: 2")
      await_events("start", 2)
      eventually { own_keys.grep(/wait-list:a@/).empty? }
      open_gate
      await_events("done", 20)
      expect(most_at_once).to eq 2
    end

    it "holds for a subclass that had a rule of its own before its parent got the limit" do
      push_numbered("Fair", 1..5) { %w[a gate] }
      worker(setup: "Quick.sidekiq_limit concurrency: 2")
      await_events("start", 2)
      await_waiting(3)
      open_gate
      await_events("done", 5)
      expect(most_at_once).to eq 2
    end

    it "follows a new size for the jobs that wait" do
      push_numbered("OneAtATime", 1..10)
      worker("-t", 1).tap { await_waiting(9) }.stop
      worker(setup: "OneAtATime.sidekiq_limit concurrency: 4")
      await_waiting(6)
    end

    it "gives a failed job's slot on, and has its retry wait like any job" do
      push_numbered("FailingOneAtATime", 1..5)
      worker
      eventually { entries("retry").size == 5 }
      open_gate("mended")
      make_due("retry")
      expect(await_events("done", 5).map { _1["id"] }).to match_array 1..5
      await_no_leftovers
    end
  end

  describe "a job that must wait" do
    it "lets a free job behind 20,000 start, spends no retry and costs Redis nothing" do
      push_numbered("OneAtATime", 1..20_000)
      push("Quick", "free")
      worker("-c", 2, lease: 30)
      await_waiting(19_999)
      await_events("done")
      commands = -> { redis.command_counts.slice("lpush", "rpush", "lpop", "ltrim", "lrange", "zpopmin") }
      before = commands.call
      await_leases(0.1, lease: 30)
      # Each renewal looks at the queue once.
      expect(commands.call.except("lrange")).to eq before.except("lrange")
      expect([ids, ids("start"), entries("retry"), events("error")]).to eq [["free"], [1], [], []]
    end

    it "costs Redis the same with a backlog of any length" do
      open_gate
      worker(lease: 600)
      costs = [100, 1000].map do |count|
        done = events("done").size
        redis.call("CONFIG", "RESETSTAT")
        push_numbered("OneAtATime", 1..count)
        await_events("done", done + count, 120)
        redis.command_counts.values_at("zadd", "lpush", "rpush").sum.fdiv(count)
      end
      expect(costs.last).to be < costs.first * 1.5
    end

    it "does not start while its queue is paused, and keeps to the limit when it is resumed" do
      push_numbered("OneAtATime", 1..50)
      worker
      await_waiting(49)
      redis.call("SADD", "paused", "default")
      await_leases(1, lease: 1)
      open_gate
      await_events("done")
      await_leases(1, lease: 1)
      expect(ids("start")).to eq [1]
      redis.call("SREM", "paused", "default")
      await_events("done", 50)
      expect([ids, most_at_once]).to eq [[*1..50], 1]
    end

    it "starts where Redis announces nothing" do
      redis.call("ACL", "SETUSER", "default", "-client")
      push_numbered("CallingPartner", 1..3)
      push_numbered("AlsoCallingPartner", 4..6, queue: "other")
      %w[default other].each { worker("-q", _1, lease: 600) }
      await_waiting(5)
      open_gate
      await_events("done", 6)
    end
  end

  describe "a rate" do
    # The reloader runs after the fetch has taken the slot, and before Redis hears of the start.
    it "allows no more starts in any span, across workers" do
      2.times { worker(lease: 10, setup: "config[:reloader] = ->(&job) { note('start') if Sidekiq::Oxide.current_job; job.call }") }
      push_numbered("TwentyAtAPace", 1..120)
      await_events("done", 120)
      expect(events("start").map { _1["at"] }.sort.each_cons(21).map { _1.last - _1.first }).to all(be >= 0.25).and have_attributes(size: 100)
      await_no_leftovers
    end

    it "counts a job that failed or crashed, and not one that had expired" do
      push("TwoAnHour", 1, expires_in: 1, enqueued_at: stamp(Time.now - 60))
      push_numbered("TwoAnHour", 2..5)
      worker.tap { await_events("start", 2) }.kill
      worker
      await_waiting(4)
      await_leases(1, lease: 1)
      expect(ids("start")).to contain_exactly(2, 3)
      expect((redis.call("ZSCORE", "oxide:v1:lapsing", own_keys.grep(/:slots:/).first) / 1000) - Time.now.to_f).to be_between(3500, 3700)
    end

    it "goes on after Redis's clock was ahead" do
      redis.call("ZADD", "oxide:v1:slots:TwentyAtAPace/250", *(1..20).flat_map { [(Time.now.to_i + 3600) * 1000, "gone:#{_1}"] })
      push_numbered("TwentyAtAPace", 1..30)
      worker
      await_events("done", 30)
    end
  end

  describe "a key block" do
    it "that raises fails its job in the usual way, and no other" do
      [[1], [2, "a"], [3, { "b" => [1] }]].each { push("TwoAnAccount", *_1) }
      push("Keyless", 4)
      open_gate
      worker(setup: "class Keyless < Held; sidekiq_limit concurrency: 1, key: ->(_) { Object.new }; end")
      await_events("done", 2)
      failures = eventually { entries("retry").then { _1 if _1.size == 2 } }.to_h { [_1["args"].first, _1["error_message"]] }
      expect([ids.sort, failures]).to match [[2, 3], { 1 => /wrong number of arguments/, 4 => /a key must be .* not a Object/ }]
      await_no_leftovers
    end

    it "that hangs is logged, and holds up one thread and no other job" do
      push_numbered("Hanging", 1..3)
      process = worker(setup: "class Hanging < Quick; sidekiq_limit concurrency: 1, key: ->(id) { await_gate if id == 1 }; end")
      await_events("done", 2)
      expect([ids, process.log]).to match [[2, 3], /a key block of Hanging has not returned/]
      open_gate
      await_events("done", 3)
      await_no_leftovers
    end

    it "that kills the process makes a pill of its job" do
      setup = "class Deadly < Quick; sidekiq_limit concurrency: 1, key: ->(id) { Process.kill('KILL', Process.pid) if id == 1 }; end"
      push_numbered("Deadly", 1..2)
      8.times do
        process = launch("-c", 1, setup:, lease: 1, max_recoveries: 1)
        eventually { !process.alive? || entries("dead").any? }
        break if process.alive?
      end
      await_events("done")
      expect([entries("dead").map { _1["args"] }, ids]).to eq [[[1]], [2]]
    end

    describe "of an Active Job whose record does not load outside the app's middleware" do
      def run_jobs(code) = script("#{code}; nil", setup: fixture("tenant_jobs")).then { worker(setup: fixture("tenant_jobs")) }

      it "gets the other arguments, and the job runs" do
        run_jobs("%w[strict hidden hidden strict].each_with_index { |id, i| ByAccount.perform_later(i, account: i % 3, documents: [Document.new(id)]) }")
        await_waiting(1)
        expect(await_events("start", 3).map { _1["id"] }).to match_array 0..2
        open_gate
        await_events("done", 4)
        expect(entries("retry")).to be_empty
      end

      it "gets the GlobalID, which is the same key as the record" do
        run_jobs("%w[strict hidden public].product([1, 2]) { |id, i| ByDocument.perform_later(i, document: Document.new(id)) }")
        await_events("start", 3)
        await_waiting(3)
        expect(own_keys.grep(/:wait-list:/).map { _1[/#(\h+)@/, 1] })
          .to match_array(%w[strict hidden public].map { Digest::SHA256.hexdigest("gid://spec/Document/#{_1}")[0, 32] })
      end

      it "leaves a record that is gone to discard_on, and warns if that costs the key" do
        process = run_jobs("[ByDocument, ByDocumentsId].each { _1.perform_later(1, document: Document.new('gone')) }")
        await_events("discarded", 2)
        expect([entries("retry"), process.log.scan(/a key of a (\w+) is a GlobalID/)]).to eq [[], [["ByDocumentsId"]]]
      end
    end

    it "gives any text a key of its own" do
      keys = ["a b", "a|b", "a/b", "a@b", "é", "x" * 5000, "?", "", nil, %w[a b]]
      push_numbered("TwoAnAccount", 0...30) { [keys[_1 % 10]] }
      worker("-c", 30)
      await_waiting(10)
      expect(await_events("start", 20).map { _1["id"] }).to match_array 0...20
    end

    it "cannot change what perform gets" do
      script(<<~RUBY)
        require "sidekiq/testing"
        Quick.sidekiq_limit concurrency: 1, key: ->(options) { options.delete("account") }
        Sidekiq::Testing.inline! { Quick.perform_async({ "account" => 1 }) }
      RUBY
      expect(ids).to eq [{ "account" => 1 }]
    end

    it "runs under Sidekiq::Testing, where no job waits and Redis is not needed" do
      open_gate
      message = script(<<~RUBY, setup: fixture("limited_jobs"), env: { "REDIS_URL" => "redis://127.0.0.1:#{port}" })
        require "sidekiq/testing"
        3.times { TwoAnHour.perform_async(_1) }
        TwoAnHour.drain
        Sidekiq::Testing.inline! { TwoAnAccount.perform_async(4) rescue $!.message }
      RUBY
      expect([ids, message]).to match [[0, 1, 2], /wrong number of arguments/]
    end
  end

  it "refuses a wrong option by name, where the class is defined" do
    wrong = { "concurrency: 0" => /\Aconcurrency in/, "concurrency: 1.5" => /\Aconcurrency in/, "rate: 5" => /\Aper in/, "rate: '5', per: 1" => /\Arate in/,
              "concurrency: 1, per: 1" => /\Aper in/, "concurrency: 1, rate: 1" => /one of concurrency and rate/, "concurency: 1" => /concurency/,
              "concurrency: 1, key: :id" => /\Akey in/, "concurrency: 1, name: 'a b'" => /\Aname in/,
              "concurrency: 2, name: 'partner'" => /\Aname in .*Partner limits to 1 and not 2/ }
    messages = script("[#{wrong.keys.map { "(Quick.sidekiq_limit(#{_1}) rescue $!.message)" }.join(", ")},
                        (TwoAnAccount.sidekiq_limit(concurrency: 1, key: -> { 1 }) rescue $!.message), (Quick.sidekiq_fair(key: 1) rescue $!.message)]",
                      setup: fixture("limited_jobs"))
    expect(messages).to match [*wrong.values, /a name of its own/, /\Akey in sidekiq_fair/]
  end

  it "refuses a block, which is no key" do
    expect(script("Quick.sidekiq_limit(concurrency: 1) { 1 } rescue $!.message")).to include "takes no block"
  end

  it "refuses two keys from one helper or loop under one name, and accepts a file that is loaded twice" do
    file = write("twice.rb", "class Twice < Quick; sidekiq_limit concurrency: 1, key: ->(id) { id }; end")
    expect(script(<<~RUBY)).to match [/a name of its own/, /a name of its own/, [true, true]]
      def by(position) = Quick.sidekiq_limit(concurrency: 1, key: ->(*arguments) { arguments[position] })
      [([0, 1].each { by(_1) } rescue $!.message),
       (%i[first last].each { Gated.sidekiq_limit(rate: 1, per: 1, key: _1.to_proc) } rescue $!.message),
       Array.new(2) { load #{file.inspect} }]
    RUBY
  end

  it "is left to another gem that defines it, and boot says so" do
    process = start_worker(setup: "module Sidekiq::Job::ClassMethods; def sidekiq_limit(*) = note('theirs'); end; Quick.sidekiq_limit(1)")
    expect([events("theirs").size, process.log]).to match [1, /another gem defines sidekiq_limit/]
  end
end
