# frozen_string_literal: true

RSpec.describe "The Web UI's Oxide tab in Chromium" do
  include WebUI
  include Browsing

  let(:hostile) { %(<img src=x id="injected"> & "a/b") }

  def start_rails
    rackup = File.join(Sandbox::ROOT, "examples/rails_app/config.ru")
    spawn_child(RbConfig.ruby, Gem.bin_path("rackup", "rackup"), *%W[-s webrick -o 127.0.0.1 -p #{port} -E production], rackup).await("start: pid")
  end

  # Gives every page some rows, and returns a batch's id.
  def start_fleet
    push("Killer", 1, wrapped: hostile)
    2.times { launch(lease: 1, max_recoveries: 1).wait }
    [hostile, "customer_notifications_low_priority"].each { push_many("Quick", 1..353, queue: _1) }
    bid, = script("troubled_batch(#{hostile.inspect}).tap { 4.times { Export.perform_async(_1, 'gate', 'acme') } }", setup: fixture("web_jobs"))
    cron_file = write("cron.yml", { hostile => { "cron" => "30 4 1 1 *", "class" => "Quick", "args" => ["by hand"] } }.to_json)
    start_worker(setup: fixture("web_jobs"), lease: 1, max_recoveries: 1, cron_file:, metrics_port: Ports.take, sample_interval: 0.2)
    eventually { entries("dead").size == 2 && events("start").size == 4 && visit("oxide").at("polyline") }
    await_rows("oxide/costs", "costs", &:any?)
    bid
  end

  # What a reader would trip over on the page that is open.
  def flaws
    names = browser.map(".oxide td .btn", "it.ariaLabel")
    outside = "it.getBoundingClientRect().left < 0 || it.getBoundingClientRect().right > innerWidth"
    lines = "(range => (range.selectNodeContents(it), range.getClientRects().length))(new Range())"
    { markup: browser.map("#injected, .oxide script", "it.outerHTML"),
      off_screen: browser.map(".oxide :is(a, button, input, .label, td > div)", "(#{outside}) && it.innerText").grep(String),
      broken: browser.map(".oxide :is(.label, td.oxide-number > div:not(:has(*)))", "#{lines} > 1 && it.innerText").grep(String),
      untranslated: browser.text(".oxide").scan(/Oxide[A-Z]\w+|%\{\w+\}/),
      second_font: browser.map(".oxide .btn", "getComputedStyle(it).fontFamily").uniq.drop(1),
      same_name: names.tally.select { |name, count| name.nil? || count > 1 }.keys,
      faint: faint_texts,
      errors: browser.errors.grep(/oxide\.css|Content Security Policy/) }.reject { |_, found| found.empty? }
  end

  it "is readable at both widths, in both colour schemes and from right to left, and works with no script" do
    browser.block_scripts
    start_rails
    bid = start_fleet
    command("resume", hostile).wait
    paths = visit("oxide").css(".oxide > nav a").map { _1["href"].sub(/find\z/, "find?q=Declined") }
    paths << visit("oxide").at("a[href*='oxide/recovery']")["href"]
    paths << "oxide/batches/#{bid}"
    paths << "oxide/running/job?jid=#{events("start").last["jid"]}"
    paths << "oxide/failures/group?class=Declined&error=ArgumentError"
    paths << "oxide/failures/confirm?do=discard&class=Declined&error=ArgumentError"

    { "en" => [[1280, "light"], [390, "dark"]], "ar" => [[1280, "dark"], [390, "light"]] }.each do |language, looks|
      browser.speak(language)
      paths.each do |path|
        browser.visit(web_url(path))
        expect(browser.map(".oxide :is(tbody tr, .oxide-facts)", "1")).not_to be_empty, "#{path} has no rows"
        looks.each do |width, scheme|
          browser.resize(width)
          browser.prefer(scheme)
          screenshot(browser.map(".oxide section", "it.id").first.delete_prefix("oxide-"), language, width)
          expect({ path:, language:, width:, flaws: }).to include(flaws: be_empty)
        end
      end
    end

    browser.visit(web_url("oxide"))
    assets = browser.evaluate("performance.getEntriesByType('resource').filter(it => it.name.includes('/oxide/')).map(it => it.name)")
    expect(assets.map { web_response(_1).code }).to eq ["200"]
    expect(browser.text("#oxide-queues h1")).to match(/\p{Arabic}/)
    expect(browser.map("#oxide-cron code", "[it.innerText, getComputedStyle(it).direction]")).to eq [["30 4 1 1 *", "ltr"]]
    colours = %w[light dark].map { browser.prefer(_1) && browser.map(".oxide td", "getComputedStyle(it).color").first }
    expect(colours.uniq.size).to eq 2

    browser.speak("en")
    browser.visit(web_url("oxide"))
    click("Pause: #{hostile}")
    expect([browser.text(".oxide-message"), redis.call("SMEMBERS", "paused")]).to match [start_with("Paused #{hostile}."), [hostile]]
    click("Run now: #{hostile}")
    eventually { ids.include?("by hand") }
    click(entries("dead").find { _1["class"] == "Killer" }["jid"])
    expect(browser.text).to include "PoisonPill"
  end
end
