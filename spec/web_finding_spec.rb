# frozen_string_literal: true

RSpec.describe "Finding jobs in the Web UI" do
  include WebUI

  let(:hostile) { %(<img src=x id="injected"> & "a/b") }

  # The tab has the same name as the button.
  def search(text) = press(visit("oxide/find").tap { _1.at(".oxide-tabs").remove }, "Find", q: text)

  def facts(page) = page.css(".oxide-facts dt").to_h { [words(_1), words(_1.next_element)] }

  it "says, as the command and the API do, when a job that is not found may have been cleared without a record" do
    start_web
    start_worker(history: 1).tap { eventually { own_keys.grep(/history:v1:state/).any? } }.stop
    answers = lambda do |jid|
      [script("Sidekiq::Oxide.job(#{jid.inspect}).reason").to_s, command("find", "order-7").tap(&:wait).log,
       words(visit("oxide/job?jid=#{jid}")), words(search("order-7"))].map { _1.include?("The history has missed some jobs, last at") }
    end
    push("Quick", 1)
    script("Sidekiq::Queue.new.clear")
    expect(answers.call("nobody")).to all(be false)

    jid = push("Quick", "order-7")
    push_raw(*[payload("Quick", 2)] * 10_000)
    script("Sidekiq::Queue.new.clear")
    expect(answers.call(jid)).to all(be true)
  end

  it "searches, shows a job with its attempts, and cancels only the jobs that it has counted" do
    start_web
    failed = push("Failing", hostile, traceparent: "00-#{"a" * 32}-#{"b" * 16}-01", dead: true, retry: 0)
    start_worker(history: 1).tap { eventually { entries("dead").any? } }.stop
    first, = Array.new(2) { push("Quick", _1, { "account" => 7 }, tags: ["two words"]) }

    list = search(hostile)
    expect(rows(list, "find")).to match [include("Job" => "Failing #{failed}", "Status" => "Dead", "Arguments" => hostile.inspect)]
    page = press(list, failed)
    expect(facts(page)).to include("Status" => start_with("Dead It failed for good with RuntimeError"), "Trace" => "a" * 32)
    expect(rows(page, "attempts")).to match [include("Outcome" => "Dead", "Error" => "RuntimeErrorboom")]
    expect([list, page].map { _1.at("#injected") }).to eq [nil, nil]

    expect(facts(search(first))["Status"]).to eq "Queued No worker serves its queue."
    expect(words(visit("oxide/job?jid=nobody"))).to include "No job with this id is known"
    expect(messages(search("state:lost"))).to match [include('state is "lost"')]

    question = press(search(typed = 'tag:"two words" arg:account=7'), "Cancel these jobs: #{typed}")
    later = push("Quick", 3, { "account" => 7 }, tags: ["two words"], created_at: stamp(Time.now + 1))
    expect([words(question.at(".oxide h1")), *messages(press(question, "Cancel these jobs"))]).to eq ["Cancel 2 jobs?", "Cancelled 2 jobs."]
    expect([queued_ids, facts(search(first))["Status"]]).to eq [[3], "Cancelled"]
    press(press(search(later), "Cancel job: #{later}"), "Cancel job")
    expect(queued).to be_empty
    expect(rows(visit("oxide/audit"), "audit").map { _1.values.values_at(1, 2) })
      .to eq [["job #{later}", "1"], ["jobs with tag two words, arg [FILTERED]", "2"]]
  end
end
