# frozen_string_literal: true

RSpec.describe "The history" do
  let(:app) { fixture("found_jobs") }
  # All that the gem asks of Rails here.
  let(:filtering) { <<~RUBY }
    require "ostruct"
    require "active_support/parameter_filter"
    config[:lifecycle_events][:startup].unshift(proc do
      parameters = [:passw, /(?i:ssn)|(?i:card\\.code)/]
      Object.const_set(:Rails, Module.new).define_singleton_method(:application) { OpenStruct.new(config: OpenStruct.new(filter_parameters: parameters)) }
    end)
  RUBY

  def ask(code, **) = script(code, setup: app, **)

  def history_keys = redis.call("KEYS", "oxide:v1:history:*")

  def inbox = history_keys.grep(/inbox/).flat_map { redis.call("LRANGE", _1, 0, -1) }.join

  def await_records(count) = eventually { inbox.count("\n") >= count }

  it "has each attempt's true outcome, as on(:job_end) does, and what happened outside a worker" do
    hook = "Sidekiq::Oxide.on(:job_end) { note('end', _1.jid, outcome: _1.outcome, error: _1.error&.class); raise 'hook' if _1.outcome == :skipped }"
    killed = push("Gated", 1)
    start_worker(history: 8, lease: 1).tap { await_events("start") }.signal("KILL")
    expect(ask("sleep 0.1 while finder.job(#{killed.inspect}).state == :running; finder.job(#{killed.inspect}).state")).to eq "interrupted"
    open_gate
    failed = push("Failing", "order-7", tags: ["mail"])
    expired = push("Quick", 2, expires_in: 1, oxide_expires_at: 1)
    worker = start_worker(history: 8, lease: 1, setup: hook)
    eventually { entries("retry").any? && ids.include?(1) }
    open_gate("mended")
    ask("Sidekiq::RetrySet.new.retry_all")
    eventually { events("end").group_by { _1["id"] }.transform_values(&:size).values_at(killed, failed, expired).zip([1, 2, 1]).all? { _1.to_i >= _2 } }
    worker.stop

    expect(events("end").map { _1.values_at("id", "outcome", "error") }.uniq)
      .to include([killed, "succeeded", nil], [failed, "retried", "RuntimeError"], [failed, "succeeded", nil], [expired, "skipped", nil])
    result = ask(<<~RUBY)
      twin = Once.perform_async(5)
      Once.perform_async(5)
      cancelled, deleted = Array.new(2) { Quick.perform_in(600, 12_345_678_901_234_567_891) }
      finder.cancel(cancelled)
      Sidekiq::ScheduledSet.new.each(&:delete)
      cleared = [Quick.set(queue: "cleared").perform_async, Quick.perform_in(600), "buried"]
      Sidekiq::DeadSet.new.kill('{"class":"Quick","args":[],"jid":"buried"}', notify_failure: false)
      [Sidekiq::Queue.new("cleared"), Sidekiq::ScheduledSet.new, Sidekiq::DeadSet.new].each(&:clear)
      replaced, = Array.new(2) { Quick.set(debounce: 600).perform_async }
      member = nil
      Sidekiq::Oxide::Batch.new.tap { |batch| batch.jobs { member = Quick.perform_async } }.cancel
      attempt = finder.job(#{failed.inspect}).attempts.find { _1.outcome == :retried }
      { states: [#{[killed, failed, expired].map(&:inspect).join(", ")}, cancelled, deleted, replaced, member, "nobody"].map { outcomes(_1) },
        cleared: cleared.map { outcomes(_1) },
        attempt: [attempt.error_class, attempt.error_message, attempt.worker.split(":")[1].to_i, attempt.duration.positive?],
        duplicates: finder.search(class: Once, state: :duplicate).map { [_1.args, _1.attempts.last.twin == twin] },
        searches: [found(arg: "order-7"), found(tag: "mail", state: :succeeded), found(arg: "order"), found(arg: "order-7", class: Quick)],
        removed: found(arg: 12_345_678_901_234_567_891) == [cancelled, deleted].sort }
    RUBY
    # A lease of a second can lapse on a busy machine, and add recoveries.
    expect(result["states"].map { [_1.first, *_1.drop(1).uniq.sort] }).to match [
      %w[succeeded recovered succeeded], start_with("succeeded").and(include("retried")), start_with("skipped"),
      %w[cancelled cancelled], %w[deleted deleted], %w[replaced replaced], %w[cancelled cancelled], %w[unknown]
    ]
    expect(result).to include("duplicates" => [[[5], true]], "searches" => [[failed], [failed], [], []], "removed" => true)
    expect(result["cleared"]).to eq [%w[deleted deleted]] * 3
    expect(result["attempt"]).to eq ["RuntimeError", "boom", worker.pid, true]
  end

  it "never has an encrypted or a filtered argument, from a worker or from a removal" do
    env = { "SIDEKIQ_OXIDE_ENCRYPTION_KEYS" => "1:#{"a" * 64}" }
    jobs = <<~RUBY
      #{app}#{fixture("active_jobs")}
      class Hushed < ActiveJob::Base
        self.log_arguments = false
        def perform(*) = nil
      end
      class Open < ActiveJob::Base
        retry_on RuntimeError, wait: 0, jitter: 0
        def perform(*) = executions > 1 || raise("again")
      end
      class Sealed < Quick
        sidekiq_options encrypt: true
        def perform(fails, secret) = fails && raise(secret.unpack1("H*"))
      end
    RUBY
    worker = start_worker(history: 8, log_args: true, setup: "#{jobs}config[:poll_interval_average] = 0.1\n#{filtering}", env:)
    ids = script(<<~RUBY, setup: jobs, env:)
      [{}, { wait: 600 }].flat_map do |later|
        [Leaking.set(later).perform_async("shown", { "a" => [{ "Password" => "secret-1", "ssn" => 1_122_334_455 }], "card" => { "code" => "secret-2" } }),
         Leaking.set(encrypt: true, **later).perform_async("shown", "secret-3"),
         Hushed.set(later).perform_later("secret-4").job_id,
         Open.set(later).perform_later("shown", password: "secret-5").job_id].each { finder.cancel(_1) if later.any? }
      end
    RUBY
    # As from a process that lacks the class.
    [true, false].each { push("Sealed", _1, "secret-6", retry: 0) }
    ask("finder.cancel(#{push("Sealed", false, "secret-7", queue: "unserved").inspect})")
    await_records(12)
    expect(inbox).not_to match(/secret-|1122334455|oxide:encrypted|#{"secret-".unpack1("H*")}/)
    eventually { worker.log.scan(/class=Sealed.*args=\[HIDDEN\]/).size >= 2 }
    shown = script("[finder.search(arg: 'shown', state: %i[succeeded cancelled]).count, outcomes(#{ids[3].inspect})]", setup: jobs)
    expect(shown).to eq [4, %w[succeeded retried succeeded]]
  end

  it "keeps within its megabytes, drops failures last, tells too old from unknown, and gives way before Redis is full" do
    worker = start_worker(history: 1, setup: "#{app}config.logger.level = :warn\nclass Noop < Quick; def perform(*) = nil; end")
    failed = push("Leaking", "first", retry: false)
    await_records(1)
    # Text that does not compress fills the history with few jobs.
    jids = Array.new(20) do |round|
      jobs = Array.new(100) { payload("Noop", "order-#{round}-#{_1}", *Array.new(5) { SecureRandom.base64(140) }) }
      push_raw(*jobs)
      eventually { queued.empty? && jobs_in_working_sets.zero? && inbox.bytesize < 40_000 }
      JSON.parse(jobs.first)["jid"]
    end
    used = -> { history_keys.sum { redis.call("MEMORY", "USAGE", _1, "SAMPLES", 0).to_i } }
    expect(full = used.call).to be_between(1 << 19, 1 << 20)
    { "slowlog-max-len" => 100_000, "slowlog-log-slower-than" => 0 }.each { redis.call("CONFIG", "SET", *_1) }
    expect(ask("[*#{[failed, jids.first, jids.last, "nobody"]}.map { finder.job(_1).state }, found(arg: 'order-18-0')]"))
      .to eq ["discarded", "too_old", "succeeded", "unknown", [jids[18]]]
    read = redis.call("SLOWLOG", "GET", 100_000).filter_map { _1[3][1] if _1[3][0].casecmp?("get") }.grep(/segment/).uniq
    expect([read.size, history_keys.grep(/segment/).size]).to match [be_between(1, 3), be > 3]
    redis.call("CONFIG", "SET", "slowlog-log-slower-than", -1)
    redis.call("SLOWLOG", "RESET")

    # Beside this, the clients' buffers are too small a share of the memory to matter as they come and go.
    redis.call("SETRANGE", "the app's own", 10_000_000, "x")
    redis.call("CONFIG", "SET", "maxmemory", redis.call("INFO", "memory")[/used_memory:(\d+)/, 1].to_i * 105 / 100)
    eventually { used.call < full - 50_000 }
    worker.await("Redis is nearly full, so the history keeps only")
    push("Quick", 1)
    await_events("done")
  end

  it "is removed once no worker has kept it for a week" do
    start_worker(history: 1).tap { push("Quick") && await_records(1) }.stop
    redis.call("HSET", "oxide:v1:history:v1:state", "reviewed", 1)
    start_worker(lease: 1)
    eventually { history_keys.empty? }
  end
end
