# frozen_string_literal: true

RSpec.describe "Failures in the Web UI" do
  include WebUI

  def fail_into(set, count, job_class, error, **)
    count.times do |id|
      job = payload(job_class, id, error_class: error, error_message: "<b>boom</b>", failed_at: stamp, retry_count: 0, **)
      redis.call("ZADD", set, Time.now.to_f + 3600, job)
    end
  end

  def sizes = [queued.size, entries("retry").size, entries("dead").size]

  before do
    fail_into("retry", 3, "Quick", "KeyError")
    fail_into("dead", 2, "Quick", "KeyError")
    fail_into("retry", 1, "Quick", "<IOError>")
  end

  it "groups them, and retries or discards one group after asking" do
    start_web
    page = visit("oxide/failures")
    expect(rows(page, "failures").map { _1.values_at("Class", "Error", "Retries", "Dead") })
      .to eq [["Quick", "KeyError <b>boom</b> The latest job · All jobs", "3", "2"], ["Quick", "<IOError> <b>boom</b> The latest job · All jobs", "1", "0"]]
    expect(words(press(page, "The latest job"))).to include "KeyError"

    questions = ["Retry Now: Quick, KeyError", "Discard: Quick, <IOError>"].map { press(page, _1) }
    expect([questions.map { _1.at("#oxide-question h1").text }, sizes]).to eq [["Retry 5 jobs now?", "Discard 1 job?"], [0, 4, 2]]
    expect([messages(press(questions.first, "Retry Now")), sizes]).to eq [["Retried 5 jobs."], [5, 1, 0]]
    expect([messages(click_again), sizes]).to eq [["Retried 5 jobs."], [5, 1, 0]]
    expect([messages(press(press(page, "Discard: Quick, <IOError>"), "Discard")), sizes]).to eq [["Discarded 1 job."], [5, 0, 0]]
  end

  it "has a group for each mailer's action, whose buttons touch no other mail" do
    [%w[UserMailer welcome deliver_now], %w[UserMailer reset deliver_now], %w[AdminMailer welcome deliver_now], ["[encrypted data]"]].each do |arguments|
      redis.call("ZADD", "dead", Time.now.to_f, payload("Wrapper", { job_id: SecureRandom.uuid, arguments: }, wrapped: "Delivery", error_class: "IOError"))
    end
    start_web
    names = ->(filter) { rows(visit("oxide/failures?filter=#{filter}"), "failures").map { _1["Class"] } }
    expect([names["UserMailer"], names["Delivery"].size]).to eq [["UserMailer#reset Delivery", "UserMailer#welcome Delivery"], 4]
    expect(rows(press(visit("oxide/failures?filter=AdminMailer"), "All jobs"), "failed").size).to eq 1

    page = visit("oxide/failures")
    expect(messages(press(press(page, "Discard: Delivery, IOError"), "Discard"))).to eq ["Discarded 1 job."]
    expect(messages(press(press(page, "Retry Now: UserMailer#reset, IOError"), "Retry Now"))).to eq ["Retried 1 job."]
    press(page, "Pause delivery job: AdminMailer#welcome, IOError")
    expect(names["welcome"]).to eq ["AdminMailer#welcome Delivery Paused", "UserMailer#welcome Delivery Paused"]
  end

  it "leaves the app's own client middleware as it was" do
    start_web(setup: <<~RUBY)
      Thread.new { await_gate || note("pushed", Quick.set(queue: "later", expires_in: 600).perform_async) }
    RUBY
    press(press(visit("oxide/failures"), "Retry Now: Quick, KeyError"), "Retry Now")
    open_gate
    await_events("pushed")
    expect(queued("later")).to match [include("oxide_expires_at")]
  end

  it "spares the jobs that fail after the question, and so retries none twice for a double click" do
    start_web
    question = press(visit("oxide/failures"), "Discard: Quick, <IOError>")
    fail_into("retry", 2, "Quick", "<IOError>", failed_at: stamp(Time.now + 1))
    expect([messages(press(question, "Discard")), sizes]).to eq [["Discarded 1 job."], [0, 5, 2]]

    press(press(visit("oxide/failures"), "Retry Now: Quick, KeyError"), "Retry Now")
    fail_into("retry", 5, "Quick", "KeyError", failed_at: stamp(Time.now - 60), retried_at: stamp(Time.now + 1))
    expect([messages(click_again), sizes]).to eq [["Retried 5 jobs."], [5, 7, 0]]
  end

  it "shows no encrypted argument on any page, nor does the command, and neither needs a key to retry the job" do
    with_key = { setup: fixture("encrypted_jobs"), env: { "SIDEKIQ_OXIDE_ENCRYPTION_KEYS" => "1:#{"11" * 32}" } }
    bid = script('Sidekiq::Oxide::Batch.new.tap { _1.jobs { Secretive.perform_async("fail", { "card" => "card-9731" }) } }.bid', **with_key)
    worker = start_worker(**with_key)
    stored = eventually { redis.call("ZRANGE", "retry", 0, -1).grep(/Secretive/).first }
    worker.stop
    redis.call("ZADD", "dead", 1, stored.chop)
    start_web(setup: "config.client_middleware { _1.add(Class.new { def call(*) = yield }) }")
    paths = [*visit("oxide").css(".oxide > nav a"), *visit("oxide/failures").css("td a")].map { _1["href"] }
    message = JSON.parse(stored)["error_message"][0, 40]
    # Sidekiq's own pages show the encrypted message.
    shown = [*paths, "oxide/batches/#{bid}", "retries"].map { visit(_1).to_html.gsub(_1.include?("oxide") ? "" : message, "") }
    shown += [%w[failures], %w[failures --json], %w[status --json]].map { command(*_1).tap(&:wait).log }
    expect(shown.join).to include("[encrypted data]", "(unreadable)")
    expect(shown.grep(/card-9731|oxide:encrypted/)).to be_empty

    press(press(visit("oxide/failures"), "Retry Now: Secretive, KeyError"), "Retry Now")
    expect(queued.map { _1["args"] }).to eq [JSON.parse(stored)["args"]]
  end

  it "takes a form without a group for no group at all" do
    start_web
    question = press(visit("oxide/failures"), "Discard: Quick, KeyError")
    expect { press(question, "Discard", class: "", error: "") }.to raise_error(/\A400/)
    expect(messages(press(question, "Discard", error: "<IOError>"))).to match [/too old, so nothing was changed/]
    expect(sizes).to eq [0, 4, 2]
  end

  it "retries the counted jobs that have failed again, says what became of the others, and keeps few questions" do
    start_web
    25.times { visit("oxide/failures/confirm?do=retry&class=Quick&error=KeyError") }
    question = visit("oxide/failures/confirm?do=retry&class=Quick&error=KeyError")
    expect(own_keys.grep(/:selection:/).size).to eq 20
    failed_again, came_due, succeeded = redis.call("ZRANGE", "retry", 0, -1).grep(/KeyError/).tap { redis.call("ZREM", "retry", *_1) }
    redis.call("ZADD", "dead", 1, JSON.generate(JSON.parse(failed_again).merge("retry_count" => 1, "error_class" => "Other")))
    push_raw(came_due, JSON.generate(JSON.parse(succeeded).except("error_class")))
    expect(messages(press(question, "Retry Now"))).to match ["Retried 3 jobs.", /\A1 job had succeeded/, /\A1 job was on its way/]
    expect(sizes).to eq [5, 1, 0]
  end

  it "says how far it got when a request runs out of time, and loses nothing" do
    fail_into("retry", 3000, "Many", "KeyError")
    start_web(setup: "require 'sidekiq/oxide/web'; Sidekiq::Oxide.const_get(:Web)::Actions::ChangeFailures.const_set(:MOST_SECONDS, 0)")
    page = press(press(visit("oxide/failures"), "Retry Now: Many, KeyError"), "Retry Now")
    expect(messages(page).map { _1.delete(",") }).to eq ["This request had time for #{queued.size} of 3000 jobs. Repeat it for the rest."]
    expect(sizes).to match [be_between(1, 2999), 3004 - queued.size, 2]
  end

  it "says which jobs client middleware has stopped or refused" do
    start_web(setup: <<~RUBY)
      config.client_middleware { _1.add(Class.new { def call(_, job, *) = job["args"] == [2] ? raise("no tenant") : job["args"] == [0] && yield }) }
    RUBY
    page = press(press(visit("oxide/failures"), "Retry Now: Quick, KeyError"), "Retry Now")
    expect(messages(page)).to match ["Retried 2 jobs.", /\A1 job could not be pushed, and stays: no tenant/, /stopped 2 jobs/]
    expect(sizes).to eq [2, 2, 0]
  end
end
