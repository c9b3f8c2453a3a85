# frozen_string_literal: true

RSpec.describe "Snooze" do
  include WaitListProbes

  def worker(*, **) = start_worker(*, setup: fixture("ordered_jobs"), **)

  it "puts a job off without a failure, and with key: true its whole key, also past a catch-all discard_on" do
    jid = push("OneAKey", 1, "alone", "snooze")
    push("OneAKey", 2, "alone")
    push("OneAKey", 3, "banned", "snooze_key")
    push_numbered("OneAKey", 4..9) { "banned" }
    push("ScriptedJob", 10, nil, "snooze_key", rerun: false)
    script('ActiveOneAKey.perform_later(11, "active", "snooze_key"); ActiveOneAKey.perform_later(12, "active").job_id', setup: fixture("ordered_jobs"))
    push("OneAKey", 20, "brief", "snooze_key_briefly")
    push("OneAKey", 21, "brief")
    process = worker
    await_events("done", 3)
    eventually { entries("schedule").size == 4 }
    await_waiting(7)
    expect([ids.sort, ids("start").uniq.sort]).to eq [[2, 20, 21], [1, 2, 3, 10, 11, 20, 21]]
    expect(entries("schedule").find { _1["jid"] == jid }).to include("oxide_snoozes" => 1).and(satisfy { !_1.key?("retry_count") })
    ["snooze 1 of at most 20", "ScriptedJob has no sidekiq_limit"].each { process.await(_1) }
    expect([job_errors, entries("retry")]).to eq [[], []]
  end

  it "is a failure once a job has snoozed too often in a row" do
    push("ScriptedJob", 1, nil, "snooze_for_ever")
    worker
    expect([await_job_errors, ids("start")]).to eq [["Sidekiq::Oxide::Snooze"], [1] * 4]
    expect(eventually { entries("retry").first }).to include("oxide_snoozes" => 3, "error_message" => /3 times in a row/)
  end

  it "reaches a test as an error, and refuses what is no time" do
    expect(script(<<~RUBY, setup: fixture("ordered_jobs"), env: { "REDIS_URL" => "unix://#{dir}/none" }))
      Sidekiq.respond_to?(:testing!) ? Sidekiq.testing!(:inline) : require("sidekiq/testing/inline")
      errors = [-> { OneAKey.perform_async(1, "a", "snooze_key") }, -> { ActiveOneAKey.perform_now(3, "a", "snooze") },
                -> { ActiveOneAKey.perform_later(2, "a", "snooze") }].map do |push|
        push.call
      rescue Sidekiq::Oxide::Snooze => e
        [e.seconds, e.key]
      end
      errors + [[-1, {}], ["30", {}], [1, { key: 5 }], [1, { max: 0 }]].map { |time, options| Sidekiq::Oxide::Snooze.new(time, **options) rescue $!.message[/.*;/] }
    RUBY
      .to eq [[3600, true], [3600, false], [3600, false],
              "the time of a Snooze is -1;", 'the time of a Snooze is "30";', "key of a Snooze is 5;", "max of a Snooze is 0;"]
  end
end
