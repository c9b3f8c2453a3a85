# frozen_string_literal: true

RSpec.describe "Cron in the Web UI" do
  include WebUI

  let(:cron_file) { write("cron.yml", { "report" => { "cron" => "@yearly", "class" => "Quick", "args" => ["by hand"] } }.to_json) }

  def row = rows(visit("oxide/cron"), "cron").first

  def start_poller(**) = start_worker(cron_file:, **).tap { eventually { row } }

  before { start_web }

  it "runs an entry once for a double click, shows the run, and runs it again from an older page" do
    start_poller
    older, page = Array.new(2) { visit("oxide/cron") }
    expect(rows(page, "cron").first).to include("Last run" => "never", "Status" => "On time")
    expect(messages(press(page, "Run now: report"))).to eq ["Asked for one run of report."]
    expect(messages(click_again)).to match [/has just been run|waiting already/]
    eventually { ids == ["by hand"] && row["Last run"].end_with?(" ago") && redis.call("ZCARD", "oxide:v1:cron:pending").zero? }
    expect(messages(press(older, "Run now: report"))).to eq ["Asked for one run of report."]
    eventually { ids == ["by hand"] * 2 }
    expect(messages(press(page, "Run now: report", name: "gone"))).to eq ["There is no cron entry gone."]
  end

  it "shows how overdue the entries of a dead worker are, and not those that a deploy has removed" do
    file = ->(name, *entries) { write(name, entries.to_h { [_1, { "cron" => "* * * * * *", "class" => "Quick" }] }.to_json) }
    doomed = [start_worker(cron_file: file["billing.yml", "invoice"]), start_worker(cron_file: file["old.yml", "kept", "removed"])]
    survivor = start_worker(cron_file: file["new.yml", "kept"])
    doomed.each(&:kill)
    shown = -> { rows(visit("oxide/cron"), "cron").map { _1.values_at("Name", "Next run", "Status") } }
    late = [end_with(" ago"), /\ANo poller Overdue by \d/]
    before = eventually { shown.call.then { |all| all if all in [[_, _, /No poller Overdue/], [_, _, "On time"]] } }
    expect(before).to match [["invoice Quick", *late], include("kept Quick")]
    survivor.kill
    eventually { shown.call.all? { _1.last.start_with?("No poller Overdue") } }
    expect([shown.call, command("status").tap(&:wait).log]).to match [[["invoice Quick", *late], ["kept Quick", *late]], /no poller, and overdue by/]
  end

  it "says that a run waits while there is no poller, and keeps only one" do
    start_poller.stop
    eventually { row["Status"] == "No poller" }
    told = Array.new(3) { messages(press(visit("oxide"), "Run now: report")) }
    expect(told.map(&:first)).to match ["Asked for one run of report.", *[/waiting already/] * 2]
    expect(told.map(&:last)).to all(match(/No poller is alive/))
    expect([row["Status"], redis.call("ZCARD", "oxide:v1:cron:pending")]).to match [/\ANo poller .*A run is waiting\z/, 1]
  end

  it "tells an added entry from a registered one, as status does, and blames no file" do
    start_worker(setup: 'Sidekiq::Oxide.cron.register("@every 2 weeks", Quick)')
    script('Sidekiq::Oxide.cron.add("<b>shop 7</b>", "@yearly", Quick, status: "disabled", tz: "Asia/Tokyo")')
    page = await_rows("oxide/cron", "cron") { _1.size == 2 }
    expect(rows(page, "cron").map { _1.values_at("Schedule", "Status") })
      .to match [["@yearly Asia/Tokyo", /Its own status disables it.*Added at run time/], ["@every 2 weeks UTC", "On time"]]
    expect(messages(press(page, "Run now: <b>shop 7</b>"))).to eq ["Asked for one run of <b>shop 7</b>."]
    await_events("done")
    eventually { redis.call("ZCARD", "oxide:v1:cron:pending").zero? }
    expect(command("status").tap(&:wait).log).to match(/shop 7.* added at run time; disabled by its status\n +Quick +@every 2 weeks +UTC .*  on time/)
  end

  it "shows why a push fails, and disables the entry only after asking" do
    start_poller(setup: "config.client_middleware { _1.add(Class.new { def call(*) = raise('<b>no tenant</b>') }) }")
    # The first release's form has only the name.
    press(visit("oxide/cron"), "Run now: report", do: nil, form: nil, requests_seen: nil)
    eventually { row["Status"].start_with?("Failing") }
    expect(row).to include("Last run" => "never", "Status" => include("<b>no tenant</b>"))

    question = press(visit("oxide/cron"), "Disable: report")
    expect([question.at("#oxide-question h1").text, row["Status"]]).to match ["Disable report?", /Failing/]
    page = press(question, "Disable")
    expect([messages(page), row["Status"]]).to eq [["Disabled report.", "Dropped 1 run that was not yet pushed."], "Disabled"]
    expect([messages(press(page, "Enable: report")), row["Status"]]).to eq [["Enabled report."], "On time"]
    expect(messages(visit("oxide/cron/disable?name=other"))).to eq ["There is no cron entry other."]
  end
end
