# frozen_string_literal: true

require "pty"

RSpec.describe "Failed jobs" do
  include Batches

  let(:later) { Time.now.to_f + 3600 }
  # Client middleware that stops at the job "slow" until the gate opens.
  let(:slow_middleware) { <<~RUBY }
    #{fixture("jobs")}
    class Slow
      def call(_, job, *)
        await_gate if job["args"] == ["slow"] && note("pushing")
        yield
      end
    end
    Sidekiq.default_configuration.client_middleware { _1.add(Slow) }
  RUBY

  def failed(job_class, *, error: "IOError", **)
    payload(job_class, *, error_class: error, error_message: "boom", retry_count: 2, failed_at: stamp(Time.now - 90), **)
  end

  def add(set, *jobs, at: later) = jobs.each_slice(1000) { |slice| redis.call("ZADD", set, *slice.flat_map { [at, _1] }) }

  def output(*) = command(*).tap { expect(_1.wait).to be_success }.log

  def refusal(*) = command(*).tap { expect(_1.wait).not_to be_success }.log

  def sizes = %w[retry dead].map { redis.call("ZCARD", _1) }

  def start_asking(*, input:, **) = spawn_child(RbConfig.ruby, File.join(Sandbox::ROOT, "exe/sidekiq-oxide"), *, in: input, **)

  def answering(text, *) = start_asking(*, input: write("answer", text)).then { [_1.wait.success?, _1.log] }

  describe "failures" do
    it "groups both sets by class and error, with the latest job as the example" do
      latest = failed("Pay", retried_at: stamp(Time.now - 7300), failed_at: stamp(Time.now - 8000), error_message: "no\e[2J\nroute")
      add("retry", latest, failed("Pay", failed_at: stamp(Time.now - 263_775)), failed("Pay", error: "KeyError"))
      add("dead", failed("Pay", failed_at: stamp(Time.now - 9000)), failed("Wrapper", wrapped: "Mail"), payload("Killed"), "{\xFF", at: Time.now.to_f - 3600)
      groups = JSON.parse(output("failures", "--json"))["groups"]
      expect(groups.map { _1.values_at("class", "error", "retry", "dead") })
        .to eq [["Pay", "IOError", 2, 1], ["(unreadable)", "(none)", 0, 1], ["Killed", "(none)", 0, 1], ["Mail", "IOError", 0, 1], ["Pay", "KeyError", 1, 0]]
      expect(output("failures")).to match(/Pay +IOError +2 +1 +3 d 1 h ago +2 h \d min ago +#{JSON.parse(latest)["jid"]}: no\\e\[2J\\nroute\n/)
    end

    it "takes the burial of a job that had been retried for its last failure" do
      add("dead", failed("Pay", retried_at: stamp(Time.now - 263_775), failed_at: stamp(Time.now - 7300)))
      expect(output("failures")).to match(/3 d 1 h ago +2 h \d min ago/)
    end

    it "says when there are none, and counts those past its last group" do
      expect(output("failures")).to eq "Failures: none\n"
      add("dead", *Array.new(1002) { failed("Job#{_1}") })
      expect(output("failures").lines).to have_attributes(size: 1003, last: "Not shown: 2 jobs in further groups\n")
    end
  end

  describe "mail" do
    def mail(*arguments, wrapped: "ActionMailer::MailDeliveryJob")
      failed("Wrapper", { job_id: SecureRandom.uuid, arguments: [*arguments, { args: ["ann@example.com"] }] }, wrapped:)
    end

    def groups(*) = JSON.parse(output("failures", "--json", *))["groups"].to_h { _1.values_at("class", "count") }

    it "goes by its action, and is chosen by that, by its mailer or by the class that delivers it" do
      add("retry", mail("UserMailer", "welcome", "deliver_now"), mail("UserMailer", "reset", "deliver_now"),
          mail("UserMailer", "reset", "deliver_now!", wrapped: "OwnDelivery"), mail("UserMailer", "reset", "soon", wrapped: "NoMail"))
      add("dead", mail("UserMailer", "welcome", "deliver_now").sub("ann", "\xFF"),
          *%w[UserMailerTwo Admin::UserMailer].map { mail(_1, "welcome", "deliver_now") })
      of_user = { "UserMailer#reset" => 2, "UserMailer#welcome" => 2 }
      expect([groups, groups("--class", "UserMailer")])
        .to eq [{ **of_user, "UserMailerTwo#welcome" => 1, "Admin::UserMailer#welcome" => 1, "NoMail" => 1 }, of_user]
      expect(groups("--class", "ActionMailer::MailDeliveryJob").values.sum).to eq 5
      steps = [%w[retry UserMailer#reset], %w[discard UserMailer], %w[retry ActionMailer::MailDeliveryJob]]
      expect(steps.map { |verb, name| output(verb, "--class", name, "--yes").lines.last })
        .to eq ["Retried 2 jobs\n", "Discarded 2 jobs\n", "Retried 2 jobs\n"]
      expect([queued.map { _1.dig("args", 0, "arguments", 0) }.sort, groups])
        .to eq [%w[Admin::UserMailer UserMailer UserMailer UserMailerTwo], { "NoMail" => 1 }]
    end

    it "is named without a key if it is encrypted, and only by what is stored in clear" do
      with_key = { setup: <<~RUBY, env: { "SIDEKIQ_OXIDE_ENCRYPTION_KEYS" => "1:#{"11" * 32}" } }
        #{fixture("encrypted_jobs")}
        ActionMailer::MailDeliveryJob.prepend(Module.new { def perform(*, args:) = raise(IOError, args.first) })
        class OwnDelivery < ActionMailer::MailDeliveryJob; end
      RUBY
      script(<<~RUBY, **with_key)
        ActionMailer::MailDeliveryJob.perform_later("UserMailer", "reset", "deliver_now", args: ["card-9731"])
        OwnDelivery.perform_later("card-9731", "reset", "deliver_now", args: ["card-9731"]) && nil
      RUBY
      start_worker(**with_key).tap { eventually { sizes == [2, 0] } }.stop
      expect(groups).to eq("UserMailer#reset" => 1, "OwnDelivery" => 1)
      expect(output("failures", "--json")).not_to match(/card-9731|oxide:encrypted/)
      expect(output("retry", "--class", "UserMailer", "--yes")).to end_with "Retried 1 job\n"
    end
  end

  describe "retry" do
    # What stock's API and then the command leave in Redis, from the same entries.
    def stocks_and_ours(jobs, setup: "")
      [-> { script("[Sidekiq::RetrySet, Sidekiq::DeadSet].each { _1.new.to_a.each(&:retry) }; nil", setup:, oxide: false) },
       -> { output("retry", "--all", "--yes", "-r", write("app.rb", "#{fixture("jobs")}config = Sidekiq.default_configuration\n#{setup}")) }].map do |action|
        redis.call("FLUSHALL")
        jobs.each_with_index { |job, index| add(index.even? ? "retry" : "dead", job, at: later + index) }
        action.call
        [sizes, redis.call("SMEMBERS", "queues").sort.to_h { [_1, comparable(queued(_1))] }, comparable(entries("schedule"))]
      end
    end

    def comparable(jobs)
      fresh = ->(value) { value.is_a?(Numeric) && value > stamp(Time.now - 60) ? "a new #{value.class}" : value }
      jobs.map { |job| job.transform_values(&fresh).merge("jid" => job["jid"].sub(/\A\h{24}\z/, "random")) }.sort_by { _1.values_at("class", "args").inspect }
    end

    it "queues what stock's retry would have" do
      jobs = ['{"class":"A","args":[1.0,1208925819614629174706176,{"retry_count":1}],"queue":"a","jid":"1","created_at":1.5,"enqueued_at":2,"retry_count":10}',
              '{"class":"B","args":["\u00e9"],"retry_count":0}', '{"class":"C","args":[],"jid":"3","retry":4,"retry_for":9.5,"retry_count":1}',
              '{"class":"D","args":[],"jid":"4","retry_count":null}', '{"class":"E","args":[],"jid":"5","at":4000000000,"retry_count":3}',
              payload("F", jid: "6"), failed("G", wrapped: "Mail", tags: ["x"], error_backtrace: "eJw=", jid: "7")]
      stock, ours = stocks_and_ours(jobs)
      expect(ours).to eq(stock).and match [[0, 0], include("a" => [include("retry_count" => 9)]), [include("class" => "E")]]
    end

    it "takes jobs through the app's client middleware, as stock's retry does" do
      jobs = %w[drop delay reroute spawn plain].map { failed("Quick", _1, jid: _1) }
      stock, ours = stocks_and_ours(jobs, setup: "#{fixture("client_middleware")}config.client_middleware { _1.add(Meddling) }")
      expect(ours).to eq(stock).and match [[0, 0], include("elsewhere"), [include("jid" => "delay")]]
    end

    it "acts only on the class, error and set that are named" do
      add("retry", failed("Pay", 1), failed("Pay", 2, error: "KeyError"), failed("Mail", 3), failed("Wrapper", 4, wrapped: "Pay"))
      add("dead", failed("Pay", 5), failed("Mail", 6))
      expect(output("retry", "--class", "Pay", "--error", "IOError", "--yes")).to eq "Found 3 jobs: 2 in the retry set, 1 in the dead set\nRetried 3 jobs\n"
      expect(output("discard", "--error", "IOError", "--set", "dead", "--yes")).to end_with "Discarded 1 job\n"
      expect(output("retry", "--class", "Pa", "--yes")).to start_with "No failed job matches"
      expect([queued_ids.sort, entries("retry").map { _1["args"] }.sort, entries("dead")]).to eq [[1, 4, 5], [[2], [3]], []]
    end

    it "leaves in place, with its score, what cannot be pushed, and says why without its arguments" do
      add("retry", failed("Quick", 1), failed("Quick", queue: "broken"), at: 4e9)
      add("dead", "not JSON", '{"class":"Odd","args":"secret"}', at: 5)
      redis.call("SET", "queue:broken", "text")
      expect(refusal("retry", "--class", "Odd", "--yes"))
        .to match(/1 job that could not be pushed: Job args must be an Array/).and(satisfy { !_1.include?("secret") })
      expect(refusal("retry", "--all", "--yes")).to match(/Retried 1 job\n/).and match(/left in place: 3 jobs that could not be pushed: .*WRONGTYPE/)
      expect([queued_ids, *%w[retry dead].map { redis.call("ZRANGE", _1, 0, -1, "WITHSCORES").map(&:last) }]).to eq [[1], [4e9], [5, 5]]
    end

    it "retries each job once, though it fails again at once" do
      add("retry", *Array.new(600) { failed("Failing", _1, retry_count: 12) })
      start_worker
      expect(output("retry", "--class", "Failing", "--yes")).to end_with "Retried 600 jobs\n"
      eventually { sizes == [600, 0] }
      expect([ids("start").sort, entries("retry").map { _1["retry_count"] }.uniq]).to eq [[*0...600], [12]]
    end

    it "gives slow client middleware few jobs at a time" do
      add("dead", *Array.new(300) { failed("Quick", _1) })
      app = write("app.rb", <<~RUBY)
        #{fixture("jobs")}
        class Slow
          def call(*)
            note("claimed", Sidekiq.redis { _1.call("ZCOUNT", "dead", "-inf", #{later - 1}) })
            sleep 0.002
            yield
          end
        end
        Sidekiq.default_configuration.client_middleware { _1.add(Slow) }
      RUBY
      output("retry", "--all", "--yes", "-r", app)
      expect([ids("claimed").max, queued.size]).to eq [50, 300]
    end

    it "queues each job once when several commands run at once" do
      add("dead", *Array.new(3000) { failed("Quick", _1) })
      app = write("app.rb", slow_middleware)
      commands = [["-r", app], ["-r", app], []].map { command("retry", "--all", "--yes", *_1) }
      expect(commands.map { _1.wait(60) }).to all(be_success)
      expect(queued_ids.sort).to eq [*0...3000]
    end

    %w[KILL INT].each do |signal|
      it "loses and doubles nothing at SIG#{signal}, and a second run does the rest" do
        add("dead", failed("Quick", "slow"), *Array.new(500) { failed("Quick", _1) })
        first = command("retry", "--all", "--yes", "-r", write("app.rb", slow_middleware))
        await_events("pushing")
        expect(first.signal(signal).wait).not_to be_success
        expect(first.log).to match(/Stopped after at least \d+ of 501 jobs/) if signal == "INT"
        expect(queued_ids + entries("dead").map { _1["args"].first }).to contain_exactly("slow", *0...500)
        output("retry", "--all", "--yes")
        expect([queued_ids, sizes]).to match [contain_exactly("slow", *0...500), [0, 0]]
      end
    end

    it "leaves a job to the scheduler that is pushing it" do
      add("retry", failed("Quick", "slow", queue: "idle"), at: 0)
      start_worker(setup: slow_middleware)
      await_events("pushing")
      redis.call("CONFIG", "RESETSTAT")
      retrying = command("retry", "--all", "--yes")
      eventually { redis.info("commandstats")["cmdstat_zscan"].to_s[/\d+/].to_i > 6 }
      open_gate
      expect([retrying.wait, retrying.log]).to match [be_success, include("Retried 0 jobs", "Were on their way to run already: 1 job")]
      expect([queued_ids("idle"), sizes]).to eq [["slow"], [0, 0]]
    end

    it "works on a Redis that is full" do
      add("retry", failed("Quick", 1), failed("Other"))
      redis.call("CONFIG", "SET", "maxmemory", 1)
      output("retry", "--class", "Quick", "--yes")
      output("discard", "--class", "Other", "--yes")
      expect([queued_ids, sizes]).to eq [[1], [0, 0]]
    end
  end

  describe "the question" do
    before { add("retry", failed("Quick", 1)) }

    it "changes nothing without a yes, or without a group" do
      expect(["n\n", "\n", ""].map { answering(_1, "discard", "--all") }).to all(match([false, /Found 1 job.*Discard 1 job\? \[y.N\].*nothing was changed/m]))
      expect([refusal("discard", "--yes"), refusal("retry", "--all", "--class", "A"), refusal("retry", "--set", "schedule"), refusal("discard", "Quick")])
        .to match [/needs --class/, /--all cannot go with/, /must be retry or dead/, /takes no arguments/]
      expect([sizes, answering("Yes\r\n", "retry", "--all"), queued_ids]).to match [[1, 0], [true, /Retried 1 job/], [1]]
    end

    it "spares a job that failed after the count, and shows progress on a terminal" do
      PTY.open do |terminal, device|
        discarding = start_asking("discard", "--class", "Quick", input: device, err: device)
        shown = +""
        read_until = ->(text) { eventually { (shown << terminal.readpartial(4096) if terminal.wait_readable(0))&.include?(text) } }
        read_until.call("[y/N]")
        add("retry", failed("Quick", 2))
        terminal.puts "y"
        read_until.call("0 of 1 job (0%)")
        expect([discarding.wait, entries("retry").map { _1["args"] }]).to match [be_success, [[2]]]
      end
    end
  end

  it "counts and discards the retries that a paused queue holds, deep among jobs that have not failed" do
    push_raw(*Array.new(900) { _1 % 3 == 1 ? failed("Quick", _1) : payload("Quick", _1) })
    expect(output("discard", "--all", "--yes")).to start_with "No failed job matches"
    redis.call("SADD", "paused", "default")
    expect(output("failures")).to include "Also held by a pause: 300 jobs of Quick with IOError"
    expect(output("retry", "--all", "--yes")).to end_with "300 held\nRetried 0 jobs\nHeld until their class or queue is resumed: 300 jobs\n"
    expect(output("discard", "--all", "--yes")).to end_with "Discarded 300 jobs\n"
    expect(queued_ids).to eq((0...900).reject { _1 % 3 == 1 })
  end

  it "tells each of many batches of its discarded job once, though the command is killed on the way" do
    client("1000.times { |name| Batch.new.tap { _1.on(:death, Events, name:) }.jobs { Failing.perform_async } }")
    add("retry", *redis.call("LRANGE", "queue:default", 0, -1))
    redis.call("DEL", "queue:default")
    first = command("discard", "--class", "Failing", "--yes")
    eventually { sizes.first < 1000 }
    first.kill
    expect(redis.call("EVAL", "return redis.call('ZCARD', 'retry') + redis.call('LLEN', 'queue:default')", 0)).to eq 1000
    output("discard", "--class", "Failing", "--yes")
    expect([sizes, queued.size, queued.uniq { _1["args"] }.size]).to eq [[0, 0], 1000, 1000]
  end

  it "discards the jobs of one batch a page at a time" do
    bid = client("Batch.new.tap { _1.on(:death, Events) }.tap { _1.jobs { Failing.perform_bulk((1..1000).zip) } }.bid")
    add("retry", *redis.call("LRANGE", "queue:default", 0, -1))
    redis.call("DEL", "queue:default")
    redis.call("CONFIG", "RESETSTAT")
    output("discard", "--class", "Failing", "--yes")
    expect(redis.command_counts["evalsha"]).to be < 15
    expect([sizes, queued.size, client("Batch::Status.new(#{bid.inspect}).dead_jids.size")]).to eq [[0, 0], 1, 1000]
  end

  it "frees activejob-uniqueness's lock of a discarded job, but not the one that a dead job's twin may hold" do
    setup = fixture("jobs") + plugin("active_job_uniqueness")
    script("%w[retry dead].each { UniqueActiveJob.perform_later(_1) }", setup:)
    %w[retry dead].each { add(_1, redis.call("RPOP", "queue:default")) }
    output("discard", "--class", "UniqueActiveJob", "--yes", "-r", write("app.rb", setup))
    expect([sizes, redis.call("KEYS", "lock:*")]).to eq [[0, 0], ["lock:dead"]]
  end

  describe "with a lock, a batch and a waiter" do
    let!(:waiting) do
      worker
      start_client(<<~RUBY).tap { eventually { sizes == [1, 0] } }
        tracker = Sidekiq::Oxide::JobWaiter.track { fill_batch { UniqueFailing.perform_async(1) } }
        tracker.result(50).then { [_1.succeeded.size, _1.failed.size] }
      RUBY
    end

    def locks = own_keys.grep(/:unique:/)

    it "keeps all three through a retry" do
      output("retry", "--class", "UniqueFailing", "--yes")
      await_events("start", 2)
      eventually { sizes == [1, 0] }
      expect([locks.size, callbacks_until("b complete")]).to eq [1, ["b complete"]]
      open_gate("mended")
      output("retry", "--class", "UniqueFailing", "--yes")
      expect([finish(waiting), callbacks_until("b finish"), locks]).to eq [[1, 0], ["b complete", "b success", "b finish"], []]
    end

    it "ends all three at a discard" do
      output("discard", "--class", "UniqueFailing", "--yes")
      expect([finish(waiting), callbacks_until("b finish"), locks]).to match [[0, 1], contain_exactly("b complete", "b death", "b finish"), []]
    end

    it "ends the lock and the batch when client middleware pushes another job instead" do
      app = write("app.rb", <<~RUBY)
        class Replacing
          def call(job_class, *) = job_class == "Quick" ? yield : Sidekiq::Client.push("class" => "Quick", "args" => [2]) && nil
        end
        Sidekiq.default_configuration.client_middleware { _1.add(Replacing) }
      RUBY
      output("retry", "--all", "--yes", "-r", app)
      expect([await_events("done").map { _1["id"] }, callbacks_until("b finish"), locks]).to match [[2], include("b death"), []]
    end

    it "ends all three when client middleware stops the retry" do
      app = write("app.rb", "Sidekiq.default_configuration.client_middleware { _1.add(Class.new { def call(*) = nil }) }")
      expect(output("retry", "--all", "--yes", "-r", app)).to include "so deleted: 1 job"
      expect([finish(waiting), callbacks_until("b finish"), locks, sizes]).to match [[0, 1], include("b death"), [], [0, 0]]
    end
  end
end
