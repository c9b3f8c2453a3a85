# frozen_string_literal: true

RSpec.describe "Finding jobs" do
  include WaitListProbes

  let(:app) { fixture("found_jobs") }

  def ask(code, **) = script(code, setup: app, **)

  def await_heartbeat = eventually { redis.call("SCARD", "processes").positive? }

  def find(*) = command("find", *).tap(&:wait).log

  it "says where each job is, why it waits and how far it has come, and cancels one key's jobs wherever they are" do
    running, waiting, other = [701, 702, 801].map { push("OfAccount", _1) }
    reporting = push("Reporting", 1)
    dead = push("Leaking", 1, retry: 0)
    start_worker(setup: app)
    await_events("start", 3)
    await_waiting(1)
    eventually { entries("dead").any? && own_keys.grep(/progress/).any? { redis.call("GET", _1)&.include?("[3000,") } }
    await_heartbeat
    idle = push("OfAccount", 703, queue: "idle")

    result = ask(<<~RUBY)
      finder.pause_class(Quick)
      held, scheduled = Quick.perform_async, OfAccount.perform_in(600, 704)
      sleep 0.01 until finder.job(held).state == :held
      jobs = [*#{[running, waiting, idle, dead]}, held, scheduled].map { finder.job(_1) }
      [jobs.map { [_1.state, _1.reason] }, finder.job(#{reporting.inspect}).progress.then { [_1.to_s, _1.percent] },
       finder.search(key: 7).map { _1.args.first }.sort, finder.search(key: 7).cancel, finder.job(#{other.inspect}).state]
    RUBY
    expect(result).to eq [
      [["running", nil], ["waiting", "It waits for a slot of the concurrency limit account for the key 7."],
       ["queued", "No worker serves its queue."], ["dead", "It failed for good with ArgumentError, and runs only if someone retries it."],
       ["held", "Its class is paused."], ["scheduled", "It is not due yet."]],
      ["3,000 of 10,000", 30], [701, 702, 703, 704], 4, "running"
    ]
    eventually { jobs_in_working_sets == 2 }
    open_gate
    eventually { jobs_in_working_sets.zero? && own_keys.grep(/progress/).empty? }
    expect([ids, jobs_in_wait_lists, queued("idle"), entries("schedule")]).to eq [[801], 0, [], []]
  end

  it "says why a job waits behind its key's head, or has snoozed" do
    start_worker(setup: app)
    head, behind = %w[first second].map { push("InOrder", "a@example.com", _1) }
    eventually { entries("schedule").any? && jobs_in_wait_lists == 1 }
    await_heartbeat
    expect(ask("[*#{[head, behind]}.map { finder.job(_1).reason }, finder.search(key: 'a@example.com').cancel]")).to eq [
      "It has asked to snooze, and runs again when it is due.",
      "It waits for the earlier jobs of the ordered limit InOrder for the key a@example.com. Their head, job #{head}, is to run again.", 2
    ]
    expect([ids("start"), entries("schedule")]).to eq [["first"], []]
  end

  it "finds a mail by its mailer or its action, whether it has ended or not" do
    mail = ->(*names) { push("Quick", { job_id: SecureRandom.uuid, arguments: [*names, "deliver_now"] }, wrapped: "DeliveryJob") }
    ended = mail.call("Shop::UserMailer", "welcome")
    # Enough text to have the records packed, and so found through their index.
    push_raw(*Array.new(60) { payload("Quick", _1, *Array.new(5) { SecureRandom.base64(140) }) })
    start_worker(history: 1, setup: "class DeliveryJob; end; class Quick; def perform(*) = nil; end")
      .tap { eventually { queued.empty? && own_keys.grep(/segment/).any? } }.stop
    waiting, reset, other = [%w[Shop::UserMailer welcome], %w[Shop::UserMailer reset], %w[AdminMailer welcome]].map { mail.call(*_1) }
    push("Quick", "Shop::UserMailer", "welcome")
    expect(ask(<<~RUBY)).to eq [[ended, waiting, reset].sort, [ended, waiting].sort, [ended, waiting].sort, 2, [other]]
      [found(class: "Shop::UserMailer"), found(class: "Shop::UserMailer#welcome"), found(text: "Shop::UserMailer#welcome"),
       finder.search(class: "Shop::UserMailer").cancel, found(class: "DeliveryJob", state: :pending)]
    RUBY
  end

  it "finds by a record or a tenant, and cancels among many jobs while more are pushed" do
    tenant = ->(id) { { acts_as_tenant: { class: "Account", id: } } }
    push_raw(*Array.new(5000) { payload("Quick", "n#{_1}", **tenant[_1 % 10]) })
    active = push("Wrapper", { job_id: "its-id", arguments: [{ order: { _aj_globalid: "gid://app/Order/7" } }] }, wrapped: "ShipJob")
    result = ask(<<~RUBY)
      %w[cgi/escape global_id].each { require _1 }
      order, account = %w[Order Account].map { GlobalID.new("gid://app/\#{_1}/7") }
      finds = [{ arg: order }, { arg: "Order/7" }, { arg: { order: 7 } }, { class: "ShipJob" }, { text: "its-id" }, { arg: { other: 7 } }].map { found(**_1) }
      errors = [{ key: nil }, { arg: {} }, { state: :lost }, { klass: 1 }].map { |wrong| finder.search(**wrong) rescue $!.message[0, 13] }
      GlobalID.app = "app"
      of_record = [account, "Account/7"].map { finder.const_get(:Finding)::Key.new(_1).digests }.reduce(:-)
      [finds, errors, of_record, finder.search(arg: { acts_as_tenant: 7 }).count, finder.search(arg: account).cancel { Quick.perform_bulk([[0]] * 20) }]
    RUBY
    expect(result).to eq [[*[[active]] * 5, []], ["key is nil; i", "arg is {}; it", "state is :los", "search takes "], [], 500, 500]
    expect(find("Order/7")).to match(%r{Arguments: \[\{"order" ?=> ?"gid://app/Order/7"\}\]})
    expect(queued.filter_map { _1.dig("acts_as_tenant", "id") }.tally).to eq([*0..6, 8, 9].to_h { [_1, 500] })
  end

  it "finds a job that is still in the outbox, and one that is debounced" do
    env = { "DATABASE_URL" => create_database(:sqlite), "SIDEKIQ_OXIDE_OUTBOX" => "true" }
    expect(script(<<~RUBY, setup: fixture("outbox") + app, env:)).to match [[/in the outbox/, /debounced/], %w[unsent scheduled]]
      migrate
      jids = []
      orphaned { jids << Quick.perform_async("order-1") }
      jids << Quick.set(debounce: 600).perform_async("order-1")
      [jids.map { finder.job(_1).reason }, finder.search(arg: "order-1", state: :pending).map(&:state)]
    RUBY
  end

  it "says why an outbox cannot be searched, and finds the jobs in Redis all the same" do
    jid = push("Quick", "order-1")
    env = { "DATABASE_URL" => create_database(:sqlite), "SIDEKIQ_OXIDE_OUTBOX" => "true" }
    expect(command("find", "order-1", "-r", write("app.rb", fixture("jobs") + fixture("outbox")), env:).tap(&:wait).log)
      .to include(jid).and match(/cannot be searched: outbox is on, .* no table sidekiq_oxide_outbox.*rails g sidekiq_oxide:outbox/)
  end

  it "does not take the tenant of whoever searches for a job's key, nor cancel without a criterion" do
    expect(ask(<<~RUBY)).to match [0, 1, [7, 7, 7], /needs a criterion/]
      def tenants = [Thread.current[:tenant], Thread.current.thread_variable_get(:tenant), Fiber[:tenant]]
      class OfTenant < Quick
        sidekiq_limit concurrency: 1, key: ->(id) { tenants.compact.first || id }
      end
      OfTenant.set(tenant: 8).perform_async(1)
      Thread.current.thread_variable_set(:tenant, Thread.current[:tenant] = Fiber[:tenant] = 7)
      [finder.search(key: 7).cancel, finder.search(key: 1).count, tenants, (finder.search.cancel rescue $!.message)]
    RUBY
  end

  it "is a command too" do
    first, second = [1, 2].map { push("Quick", "order-#{_1}", { "account" => 7 }, tags: ["mail"]) }
    expect(find("order-1")).to include("Job:       #{first}", "State:     queued", "Why:       No worker serves its queue.")
    expect(JSON.parse(find("--tag", "mail", "--json")).map { _1["jid"] }).to contain_exactly(first, second)
    expect(find("nobody")).to include "no job matches; without the history setting"
    expect(find("--tag", "mail", "--cancel", "--yes", "--limit", "1")).to include "cannot have a --limit"
    expect(find("--arg", "account=7", "--cancel", "--yes")).to end_with "Cancelled 2 jobs\n"
    expect(JSON.parse(redis.call("LINDEX", "oxide:v1:audit", 0))).to include("action" => "cancel", "count" => 2)
    expect(find("a --secret", "--key", "secret", "--arg", "b --secret", "--cancel", "--yes")).to include "without -r, --key misses"
    expect(JSON.parse(redis.call("LINDEX", "oxide:v1:audit", 0))["subject"]).to eq "jobs with arg [FILTERED], key [FILTERED], text [FILTERED]"
    expect(queued).to be_empty

    odd = [payload("Quick", encrypt: true, args: nil), payload("Quick", "huge", oxide_batch: "bytes").b.sub('"huge"', "1e999").sub("bytes", "\xff".b)]
    redis.call("LPUSH", "queue:default", *odd)
    redis.call("SADD", "queues", "default")
    expect(JSON.parse(find("--class", "Quick", "--json")).map { _1["args"] }).to contain_exactly([], ["Infinity"])
  end

  it "works under Sidekiq::Testing, with no Redis" do
    env = { "REDIS_URL" => "redis://127.0.0.1:#{Ports.take}", "SIDEKIQ_OXIDE_HISTORY" => "1" }
    expect(ask(<<~RUBY, env:)).to eq [%w[queued scheduled], 1, %w[succeeded cancelled discarded], [%w[Reporting succeeded], %w[Leaking discarded]], "unknown"]
      Sidekiq.respond_to?(:testing!) ? Sidekiq.testing!(:fake) : require("sidekiq/testing")
      ends = []
      finder.on(:job_end) { ends << [_1.class_name, _1.outcome] }
      File.write("gate", "")
      jids = [Reporting.perform_async(1), OfAccount.perform_in(60, 701), Leaking.perform_async]
      before = [jids.first(2).map { finder.job(_1).state }, finder.search(key: 7).cancel]
      Reporting.drain
      Leaking.drain rescue nil
      [*before, jids.map { finder.job(_1).state }, ends, Sidekiq::Job.clear_all.then { finder.job(jids.first).state }]
    RUBY
  end
end
