# frozen_string_literal: true

RSpec.describe "The Web UI's Oxide tab" do
  include WebUI

  let(:hostile) { %(<img src=x id="injected"> & "a/b" %{name}) } # rubocop:disable Style/FormatStringToken

  before { start_web }

  it "pauses and unpauses a queue, says so once, and returns to the page that it was on" do
    push("Quick", queue: hostile)
    page = press(visit("oxide/queues?filter=img"), "Pause: #{hostile}")
    expect([messages(page), redis.call("SMEMBERS", "paused")]).to match [[start_with("Paused #{hostile}.")], [hostile]]
    expect([page.at("[name=filter]")["value"], page.at("#injected")]).to eq ["img", nil]
    expect(messages(click_again)).to eq ["#{hostile} was already paused."]
    page = visit("oxide")
    expect(messages(page)).to be_empty
    expect([messages(press(page, "Unpause: #{hostile}")), redis.call("SMEMBERS", "paused")]).to eq [["Unpaused #{hostile}."], []]
  end

  it "lists every job of a crash, with its class" do
    jids = Array.new(25) { push("Gated", _1, wrapped: _1 < 20 ? "Charge" : hostile) }
    start_worker("-c", 25, lease: 1).tap { await_events("start", 25) }.kill
    start_worker("-q", "other", lease: 1)
    page = await_rows("oxide", "incidents", &:any?)
    expect(rows(page, "incidents").first["Jobs"]).to start_with("25 jobs from ").and end_with("Charge (20), #{hostile} (5)")
    jobs = rows(visit(page.at("#oxide-incidents td a")["href"]), "recovery")
    expect(jobs.map { _1.values_at("Job", "Class", "Queue") }).to match_array jids.zip((["Charge"] * 20) + ([hostile] * 5), ["default"] * 25)
    expect(messages(visit("oxide/recovery?process=none&at=1"))).to eq ["That recovery is no longer recorded."]
  end

  it "names the jobs that a dead worker holds, and says which of them a recovery has left dead" do
    once, plain = [{ rerun: false }, {}].map { push("Gated", 1, **_1) }
    start_worker(lease: 1).tap { await_events("start", 2) }.kill
    page = await_rows("oxide", "processes") { _1.first["Status"].start_with?("Dead") }
    expect(rows(press(page, "Holds 2 jobs until it is recovered"), "process").map { _1.values_at("Job", "Class") })
      .to match [[once, /must not start twice/], [plain, "Gated"]]
    start_worker(lease: 1)
    page = await_rows("oxide", "incidents") { _1.first&.fetch("Jobs")&.include?("1 is dead") }
    expect(rows(visit(page.at("#oxide-incidents td a")["href"]), "recovery").map { _1.values_at("Job", "Status") })
      .to match [[once, /\ADead It had started/], [plain, "Went back to its queue"]]
  end

  it "leads from a poison pill to its dead job, whatever the digits of its time" do
    pills = Array.new(25) { { kind: "pill", at: 1_798_541_704 + (_1 / 29.0), class: "Killer", jid: "pill#{_1}", kept: true } }
    pills.each do |pill|
      redis.call("ZADD", "dead", pill[:at], payload("Killer", jid: pill[:jid], error_class: "PoisonPill", error_message: "", failed_at: stamp, retry_count: 0))
      redis.call("LPUSH", "oxide:v1:incidents", JSON.generate(pill))
    end
    expect(visit("oxide").css("#oxide-incidents td a").map { web_response(_1["href"]).code }).to eq ["200"] * 25
  end

  it "takes the first release's forms, and refuses a wrong or forged one" do
    push("Quick")
    token = -> { visit("oxide").at(".oxide [name=authenticity_token]")&.[]("value") }
    post = ->(path, **fields) { web_response("oxide/#{path}", { authenticity_token: token.call, **fields }) }
    refused = [post["queues", name: "default", do: "clear"], post["queues", "name[]": "default", do: "pause"], post["cron", name: "none"],
               web_response("oxide/queues", { name: "default", do: "pause" }, { "sec-fetch-site" => "cross-site" })]
    expect([refused.map(&:code), redis.call("SMEMBERS", "paused")]).to eq [%w[400 400 302 403], []]

    expect(post["queues", name: "default", do: "pause"]["location"]).to eq web_url("oxide").to_s
    expect(redis.call("SMEMBERS", "paused")).to eq ["default"]
    expect(post["queues", name: "default", do: "resume", back: "../elsewhere"]["location"]).to eq web_url("oxide").to_s
    expect(redis.call("SMEMBERS", "paused")).to be_empty
  end

  it "takes its own strings from the app's locale files, and the rest from Sidekiq's" do
    write("de.yml", "de:\n  OxideCosts: Kosten\n")
    @port = nil
    start_web(setup: "require 'sidekiq/oxide/web'; Sidekiq::Web.locales << ENV.fetch('SANDBOX')")
    expect(visit("oxide", nil, { "accept-language" => "de" }).css(".oxide > nav a").map(&:text)).to include("Kosten", "Warteschlangen", "Cron")
  end

  it "shows odd names, and takes odd parameters" do
    redis.call("SADD", "queues", "caf\xE9".b, "x" * 5000)
    expect(rows(visit("oxide"), "queues").map { _1["Queue"] }).to eq ["caf\uFFFD", "#{"x" * 1000}…"]
    %w[queues_page=-1 queues_page=99999999999999999999999 queues_page[]=1 queues_page=%FF filter[a]=b filter=].each do |query|
      expect(rows(visit("oxide/queues?#{query}"), "queues").size).to eq 2
    end
    expect(words(visit("oxide/queues?filter=%FF%FF").at("#oxide-queues p"))).to eq "Nothing matches the filter."
  end

  it "gives times and counts as people read them, and a chart its scale and span" do
    push_raw(*Array.new(1200) { payload("Quick", enqueued_at: stamp(Time.now - 263_775)) })
    redis.call("RPUSH", "oxide:v1:backlog", JSON.generate(at: Time.now.to_f - 7200, sizes: { default: 1500 }))
    redis.call("ZADD", "oxide:v1:leases", 1, "gone:1")
    redis.call("HSET", "oxide:v1:working:gone:1", "1:0:default", payload("Quick"))
    page = visit("oxide")
    expect(rows(page, "queues").first).to include("Size" => "1,200", "Latency" => "3 d 1 h", "Recent backlog" => /\A1,5000 2 h agonow\z/)
    expect(rows(page, "processes").first["Status"]).to eq "Dead Holds 1 job until it is recovered"
    expect(page.css(".oxide-terms dt").map(&:text)).to include("Lease age:", "Buffered:", "Latency:")
  end

  it "reads 500 processes and 385 queues in a few round trips, and shows them a page at a time" do
    385.times { push("Quick", queue: "q#{_1}") }
    redis.call("ZADD", "oxide:v1:leases", 1, "host:dead", *(1..499).flat_map { [(Time.now.to_f + 600) * 1000, "host:#{_1}"] })
    # Sidekiq's own layout scans the queues about ten at a time, in a number of steps that varies with Redis's hash seed.
    reads = -> { redis.info("stats")["total_reads_processed"].to_i - redis.command_counts.fetch("sscan", 0) }
    before = reads.call
    page = visit("oxide")
    # Redis reads a long pipeline in parts. A round trip for every ten queues would add 39.
    expect(reads.call - before).to be < 50
    expect(page.css(".oxide-paging bdi").map(&:text)).to eq ["1 to 25 of 500", "1 to 25 of 385"]
    expect(rows(page, "processes").first["Process"]).to eq "host:dead"
    expect(rows(press(visit("oxide/queues"), "Last"), "queues").size).to eq 10
    expect(rows(press(visit("oxide/queues"), "Filter", filter: " Q38"), "queues").map { _1["Queue"] }).to eq %w[q38 q380 q381 q382 q383 q384]
  end
end
