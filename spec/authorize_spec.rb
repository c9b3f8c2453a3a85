# frozen_string_literal: true

RSpec.describe "Who may, and who did" do
  include WebUI

  let(:policy) { <<~RUBY }
    $stdout.sync = true
    User = Struct.new(:id, :password)
    Sidekiq::Oxide.authorize do |request, action|
      case role = File.read("role")
      when "admin" then "ann@example.com"
      when "record" then User.new(7, "hunter2")
      when "reader" then role if action == :view
      when "by method" then request.get?
      when "support" then role if %i[view retry].include?(action) || (action == :pause && request.params["name"] == "mail")
      when "broken" then raise NotImplementedError, "no users table"
      end
    end
  RUBY

  def become(role) = write("role", role)

  def fill
    %w[retry dead schedule].product([1, 2, 3]) do |set, n|
      job = payload("Charge", "secret", jid: "#{set}#{n}", error_class: "Declined", error_message: "no", failed_at: stamp, retry_count: 0)
      redis.call("ZADD", set, 4_000_000_000 + n, job)
    end
    %w[default mail].each { push("Charge", "secret", queue: _1, jid: "in_#{_1}") }
  end

  def buttons(path)
    controls = visit(path).css("form[method='post'], form[method='POST']").css("button, [type=submit]").to_a + visit(path).css(".oxide a.btn").to_a
    controls.map { _1["aria-label"] || _1["value"] }
  end

  def post(path, **fields) = web_response(path, { authenticity_token: visit("").at("[name=authenticity_token]")&.[]("value"), **fields })

  def audit = JSON.parse(command("audit", "--json").tap(&:wait).log).reverse

  it "refuses what a role may not do, on Sidekiq's pages and ours, and shows no button for it" do
    fill
    web = start_web(setup: policy)
    pages = %w[busy queues queues/mail retries retries/4000000001-retry1 morgue scheduled oxide oxide/queues oxide/failures]
    become("admin")
    expect(pages.select { buttons(_1).empty? }).to be_empty
    ["by method", "reader"].each do |role|
      become(role)
      expect(pages.flat_map { buttons(_1) }).to be_empty
    end
    expect([words(visit("retries")), visit("oxide/queues").at("[name=name]")]).to match [include("Declined: no"), nil]

    refused = [post("retries/all/delete"), post("%72etries/all/kill"), post("queues/mail", pause: 1), post("busy", stop: 1),
               post("oxide/queues", do: "pause", name: "mail"), post("oxide/running", do: "view", jid: "in_mail"),
               web_response("oxide/failures/confirm?do=discard&class=Charge&error=Declined")]
    expect(refused.map(&:code)).to all eq "403"
    expect(refused.first.body).to include "You may not discard here. Nothing was changed."

    become("support")
    expect(buttons("oxide/queues") + buttons("oxide/failures") + buttons("morgue/4000000001-dead1"))
      .to eq ["Pause: mail", "Retry Now: Charge, Declined", "Retry Now"]
    expect([post("scheduled/4000000001-schedule1", retry: 1, delete: 1), post("queues/mail", pause: 1, name: "mail")].map(&:code)).to eq %w[403 403]

    %w[stranger broken].each do |role|
      become(role)
      expect(["", "stats", "oxide"].map { web_response(_1) }).to all have_attributes(code: "403", body: include("You may not view"))
    end
    expect(web.log).to include("no users table", 'refused discard at "/sidekiq/retries/all/delete"')
    expect([entries("retry").size, entries("schedule").size, queued("mail").size, audit]).to eq [3, 3, 1, []]
  end

  it "guards Sidekiq's pages, and another gem's links that delete, in an app that has not added the tab" do
    become("stranger")
    start_web(oxide: false, setup: <<~RUBY)
      require "sidekiq/oxide"
      #{policy}
      app = Sidekiq::MAJOR >= 8 ? Sidekiq::Web::Application : Sidekiq::WebApplication
      app.get("/locks") { %(<p>Locks</p><form action="\#{root_path}locks/delete_all" method="get"><button>Go</button></form>) }
      app.get("/locks/delete_all") { "Deleted" }
    RUBY
    expect(web_response("retries").code).to eq "403"
    become("reader")
    expect([web_response("locks").body, web_response("locks/delete%5Fall").code]).to eq ["<p>Locks</p>", "403"]
    become("admin")
    expect([web_response("locks").body, web_response("locks/delete_all").body]).to match [include("Go"), "Deleted"]
  end

  it "records each action of the pages and the command, in a bounded list and in the log, with no arguments" do
    fill
    web = start_web(setup: policy)
    become("admin")
    post("retries", "key[]": %w[4000000001-retry1 4000000009-gone], delete: 1)
    post("scheduled/all/delete") if Sidekiq::MAJOR >= 8
    post("morgue/all/retry")
    post("queues/mail/delete", key_val: JSON.generate(queued("mail").first))
    2.times { post("oxide/queues", do: "pause", name: "mail") }
    post("oxide/queues", do: "pause")
    become("record")
    press(press(visit("oxide/failures"), "Discard: Charge, Declined"), "Discard")
    app = write("logging.rb", "Sidekiq.default_configuration.logger = Sidekiq::Logger.new('app.log')")
    commands = [["resume", "mail", "<b>\n"], %w[pause], %w[status], ["cancel", "in_default", "-r", app]]
               .map { command(*_1, env: { "SUDO_USER" => "bob" }).tap(&:wait) }

    expect(audit.map { _1.values_at("who", "via", "action", "subject", "count") }).to eq [
      ["ann@example.com", "web", "discard", "retry set: Charge retry1", 1],
      *([["ann@example.com", "web", "discard", "the whole schedule set", 3]] if Sidekiq::MAJOR >= 8),
      ["ann@example.com", "web", "retry", "the whole dead set", 3], ["ann@example.com", "web", "discard", "queue mail: Charge in_mail", 1],
      ["ann@example.com", "web", "pause", "queue mail", 1], ["ann@example.com", "web", "pause", "queue mail", 0],
      ["User 7", "web", "discard", "class Charge, error Declined", 2],
      ["bob", "command", "resume", "mail <b>\n", 1], ["bob", "command", "cancel", "in_default", 1]
    ]
    expect(web.log).to include('audit: who="User 7" via="web" from="127.0.0.1" action="discard" subject="class Charge, error Declined" count=2')
    expect([commands.first.whole_log, File.read("#{dir}/app.log")]).to match [include('subject="mail <b>\n" count=1'), include('action="cancel"')]
    expect(rows(visit("oxide/audit?filter=BOB"), "audit").map { _1.values_at("Action", "Subject", "Changed") })
      .to eq [%w[cancel in_default 1], ["resume", "mail <b>", "1"]]

    redis.call("RPUSH", "oxide:v1:audit", *["unreadable"] * 1000)
    post("oxide/queues", do: "pause", name: "mail")
    expect([redis.call("LLEN", "oxide:v1:audit"), command("audit").tap(&:wait).log]).to match [1000, /UTC +User 7 +web 127.0.0.1 +pause +1 +queue mail$/]
  end
end
