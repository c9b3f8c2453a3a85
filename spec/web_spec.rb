# frozen_string_literal: true

RSpec.describe "The Web UI's Oxide tab" do
  let(:url) { "http://127.0.0.1:#{port}/sidekiq/oxide" }
  let(:hostile) { %(<img src=x id="injected"> & "a/b") }

  before do
    rackup = File.join(Sandbox::ROOT, "examples/rails_app/config.ru")
    spawn_child(RbConfig.ruby, Gem.bin_path("rackup", "rackup"), *%W[-s webrick -o 127.0.0.1 -p #{port} -E production], rackup).await("start: pid")
  end

  context "in Chromium" do
    let(:browser) { own(Browser.new(program("chromedriver"), dir)) }

    it "shows users' text as text in both colour schemes, and its buttons and links work" do
      push("Quick", queue: hostile)
      jid = push("Killer", 1, wrapped: hostile)
      2.times { launch(lease: 1, max_recoveries: 1).wait }
      cron = write("cron.yml", { hostile => { "cron" => "@yearly", "class" => "Quick", "args" => ["by hand"] } }.to_json)
      start_worker(lease: 1, max_recoveries: 1, cron_file: cron, metrics_port: Ports.take, sample_interval: 0.1)
      eventually { browser.visit(url) || (browser.text.include?("pill\t") && browser.evaluate("document.querySelector('svg polyline') != null")) }

      expect(%w[processes queues incidents cron].map { browser.text("#oxide-#{_1}") }).to match [/alive/i, *[include(hostile)] * 3]
      expect(browser.evaluate("document.querySelector('#injected, .oxide script')")).to be_nil
      colours = %w[light dark].map do |scheme|
        browser.prefer(scheme)
        browser.screenshot(File.join(FileUtils.mkdir_p("#{Sandbox::ROOT}/tmp").first, "web-#{Sidekiq::MAJOR}-#{scheme}.png"))
        browser.evaluate("[getComputedStyle(document.querySelector('.oxide td')).color, getComputedStyle(document.querySelector('polyline')).fill]")
      end
      expect(colours.uniq).to match [[String, "none"]] * 2
      # A label stays on one line, however little room its table has.
      browser.evaluate("document.querySelectorAll('.oxide table').forEach(table => table.style.width = '300px')")
      expect(browser.evaluate("[...document.querySelectorAll('.oxide .label')].map(label => label.getClientRects().length)").uniq).to eq [1]

      { "Pause" => [hostile], "Resume" => [] }.each do |button, paused|
        browser.click("//tr[contains(., 'injected')]//button[.='#{button}']")
        eventually { redis.call("SMEMBERS", "paused") == paused && browser.text("#oxide-queues").match?(/paused/i) == paused.any? }
      end
      browser.click("//button[.='Run now']")
      expect(await_events("done").first["id"]).to eq "by hand"
      browser.visit(url)
      browser.click("//a[.='#{jid}']")
      eventually { browser.text.include?("PoisonPill") }
    end
  end

  it "refuses a forged action" do
    headers = { "content-type" => "application/x-www-form-urlencoded", "sec-fetch-site" => "cross-site" }
    response = Net::HTTP.post(URI("#{url}/queues"), "name=default&do=pause", headers)
    expect([response.code, redis.call("SMEMBERS", "paused")]).to eq ["403", []]
  end

  it "reads 500 processes and 385 queues in a few round trips" do
    385.times { push("Quick", queue: "q#{_1}") }
    redis.call("ZADD", "oxide:v1:leases", *(1..500).flat_map { [(Time.now.to_f + 600) * 1000, "host:#{_1}"] })
    # Sidekiq's own layout scans the queues about ten at a time, in a number of steps that varies with Redis's hash seed.
    reads = -> { redis.info("stats")["total_reads_processed"].to_i - redis.command_counts.fetch("sscan", 0) }
    before = reads.call
    page = get("/sidekiq/oxide").body
    expect([page.scan(/host:\d+/).size, page.scan(">Pause<").size]).to eq [500, 385]
    # There are under 20 round trips, and Redis reads a long pipeline in parts. One for every ten queues would add 39.
    expect(reads.call - before).to be < 40
  end
end
