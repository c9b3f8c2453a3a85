# frozen_string_literal: true

RSpec.describe "Pauses in the Web UI" do
  include WebUI

  let(:hostile) { %(<img src=x id="injected"> & "a/b") }

  before { start_web }

  it "names a worker that ignores a pause, and marks the queue on Sidekiq's own page" do
    start_worker(oxide: false)
    push("Quick")
    identity = eventually { redis.call("SMEMBERS", "processes").first }
    page = press(visit("oxide"), "Pause: default")
    expect(messages(page).last).to eq "default is paused, but a worker without this gem's fetch still takes its jobs: #{identity}"
    expect(rows(page, "processes")).to match [include("Process" => identity, "Status" => "Alive Runs without sidekiq-oxide")]
    expect(visit("queues").css("table .label").map(&:text)).to eq ["Paused"]
    expect(messages(press(visit("oxide/queues"), "Pause class", name: "Quick")).last).to end_with "still runs paused classes: #{identity}"
  end

  it "warns, as the command does, that pausing a mailer holds no mail" do
    push("Quick", { job_id: "its-id", arguments: %w[Notices digest deliver_now] }, wrapped: "ActionMailer::MailDeliveryJob")
    start_worker(lease: 1, sample_interval: 0.1)
    await_rows("oxide/costs", "costs") { _1.dig(0, "Class") == "Notices#digest" }
    %w[UserMailer Notices].each do |name|
      expect(messages(press(visit("oxide/queues"), "Pause class", name:)).last).to start_with "If #{name} is a mailer, its mail goes on."
    end
    expect(command("pause", "--class", "Notices").tap(&:wait).log).to include "if Notices is a mailer, its mail goes on."
    app = write("app.rb", "module ActionMailer; class Base; def self.descendants = subclasses; end; end; class Idle < ActionMailer::Base; end")
    expect(command("pause", "--class", "Idle", "-r", app).tap(&:wait).log).to include "if Idle is a mailer"
  end

  it "pauses a class by its name, shows its held jobs, and unpauses it" do
    start_worker
    expect(messages(press(visit("oxide/queues"), "Pause class", name: hostile))).to match [start_with("“#{hostile}” is not the name of a class")]
    expect(messages(press(visit("oxide/queues"), "Pause class", name: " Quick "))).to match [start_with("Paused Quick.")]
    push_many("Quick", 1..3)
    page = await_rows("oxide", "classes") { _1.first["Held"] == "3" }
    expect(ids).to be_empty
    expect(messages(press(page, "Unpause class: Quick"))).to eq ["Unpaused Quick."]
    expect(await_events("done", 3).size).to eq 3
  end
end
