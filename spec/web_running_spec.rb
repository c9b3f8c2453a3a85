# frozen_string_literal: true

RSpec.describe "Running jobs in the Web UI" do
  include WebUI

  let(:hostile) { %(<img src=x id="injected"> & "a/b") }

  before { start_web }

  # A worker that answers late is left out of the page.
  def await_both = await_rows("oxide/running", "running") { _1.size == 2 }

  it "lists them, shows where one is, and cancels it only after asking" do
    stuck = push("Gated", 1, wrapped: hostile)
    start_worker(stuck_after: 1)
    eventually { rows(visit("oxide/running"), "running").first&.fetch("Status") == "Stuck" }
    other = push("Gated", 2)
    await_events("start", 2)
    page = await_both
    expect(rows(page, "running").map { _1.values_at("Job", "Queue") }).to eq [["#{hostile} #{stuck}", "default"], ["Gated #{other}", "default"]]

    job_page = press(page, "Backtrace: #{stuck}")
    expect(job_page.at("pre").text).to include "await_gate"
    question = press(job_page, "Cancel job")
    expect([question.at(".oxide-facts dd").text, rows(await_both, "running").first["Status"]]).to eq [stuck, "Stuck"]
    expect(messages(press(question, "Cancel job"))).to eq ["Job #{stuck} has been told to stop."]
    eventually { rows(visit("oxide/running"), "running").map { _1["Job"] } == ["Gated #{other}"] }
    expect(messages(press(page, "Backtrace: #{stuck}"))).to eq ["Job #{stuck} is no longer running."]
    expect(messages(press(press(page, "Cancel job: #{other}"), "Cancel job", jid: hostile))).to match [end_with("cannot be cancelled.")]
    open_gate
    expect([await_events("done").map { _1["id"] }, entries("retry")]).to eq [[2], []]
  end

  it "says that the worker of a job which cannot be stopped needs a restart, and goes back to the filter" do
    skip "Ruby 3.2 does not say which thread has the GVL" if RUBY_VERSION < "3.3"
    jid = push("Hog", 1)
    launch
    page = await_rows("oxide/running?filter=hog", "running") { _1.first&.fetch("Status")&.include?("other threads") }
    job_page = eventually { press(page, "Backtrace: #{jid}").then { _1 if _1.at("#oxide-job") } }
    expect(press(job_page, "← Back").at("[name=filter]")["value"]).to eq "hog"
    form = { jid:, authenticity_token: page.at("[name=authenticity_token]")&.[]("value") }
    eventually { messages(visit("oxide/running", form)).first.end_with?("needs a restart.") }
  end

  it "names a worker that does not answer" do
    start_worker.signal("STOP")
    identity = redis.call("ZRANGE", "oxide:v1:leases", 0, 0).first
    expect(messages(visit("oxide/running"))).to eq ["A worker did not answer, so its jobs are not listed: #{identity}"]
  end
end
