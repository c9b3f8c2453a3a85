# frozen_string_literal: true

RSpec.describe "An operator in Chromium, while workers retry" do
  include WebUI
  include Browsing

  # Fails until the gate "mended" opens, and comes back about once a second.
  let(:flaky) { <<~RUBY }
    config.logger.level = :fatal
    class Flaky
      include Sidekiq::Job
      sidekiq_options retry: 1000

      def perform(id) = gate_open?("mended") ? note("done", id) : raise(IOError, id.even? ? "no route to shop \#{id % 4}" : "timeout")
    end
    Sidekiq::JobRetry.prepend(Module.new { def rand(*) = 0 })
    Flaky.sidekiq_retry_in { 1 }
  RUBY

  def fail_jobs(count)
    push_raw(*Array.new(count) { payload("Flaky", _1, retry: 1000, error_class: "IOError", error_message: "timeout", retry_count: 0, failed_at: stamp) })
  end

  def question_size = browser.text("#oxide-question h1")[/[\d,]+/].delete(",").to_i

  def paused = redis.call("SMEMBERS", "paused")

  def retry_entry(job_class, *, error: "IOError", message: "boom", at: 4e9, **)
    redis.call("ZADD", "retry", at, payload(job_class, *, error_class: error, error_message: message, retry_count: 0, failed_at: stamp, **))
  end

  it "discards the jobs that were counted wherever they are by then, and no others" do
    start_web
    600.times { retry_entry("Flaky", _1, retry: 1000) }
    %w[Gated Gated].each_with_index { |name, id| retry_entry(name, "running #{id}", wrapped: "Flaky") }
    retry_entry("Flaky", 600, queue: "unserved")
    open_page("oxide/failures")
    click("Discard: Flaky, IOError")
    expect(question_size).to eq 603

    start_worker(setup: flaky)
    make_due("retry")
    eventually { events("start").size == 2 && queued("unserved").any? && entries("retry").count { _1["retry_count"] > 1 } > 100 }
    retry_entry("Flaky", "late")
    click("Discard")
    expect(results).to match ["Discarded 603 jobs.", /Workers had \d+ of them/]
    eventually { jobs_in_working_sets.zero? }
    expect([entries("retry").map { _1["args"] }, queued, queued("unserved"), entries("dead")]).to eq [[["late"]], [], [], []]
  end

  it "counts the jobs that a pause holds, says so at a retry, and discards them too" do
    start_web
    start_worker(setup: flaky)
    fail_jobs(200)
    eventually { entries("retry").any? }
    await_page("oxide/failures") { browser.text("#oxide-failures").include?("Flaky") }
    click("Pause class: Flaky, IOError")
    await_page("oxide/failures") { browser.text("#oxide-failures").include?("and 200 held") }
    push("Flaky", "fresh")
    40.times { retry_entry("Flaky", 1000 + _1, error: "KeyError") }

    open_page("oxide/failures")
    click("Retry Now: Flaky, KeyError")
    click("Retry Now")
    expect(results).to eq ["40 jobs are held, because their class or queue is paused. They run once it is unpaused."]
    screenshot("held")
    eventually { queued.empty? && jobs_in_working_sets.zero? }
    { "IOError" => 200, "KeyError" => 40 }.each do |error, count|
      click("Discard: Flaky, #{error}")
      click("Discard")
      expect(results).to eq ["Discarded #{count} jobs."]
    end
    open_gate("mended")
    script("Sidekiq::Oxide.resume_class('Flaky')")
    push("Quick", "last")
    eventually { ids.size >= 2 && jobs_in_working_sets.zero? }
    expect(ids).to contain_exactly("fresh", "last")
  end

  it "retries once for a double click, and finds jobs by their message, with the filter kept on the way back" do
    # The first click is not answered before the second has come. On Sidekiq 7.3, its answer would spoil the form's token.
    start_web(setup: <<~RUBY)
      require "sidekiq/oxide/web"
      clicks = Queue.new
      Sidekiq::Oxide.const_get(:Web)::Actions::ChangeFailures.prepend(Module.new do
        define_method(:perform) do
          clicks << note("click")
          sleep 0.01 until clicks.size > 1
          super()
        end
      end)
    RUBY
    40.times { retry_entry("Quick", _1, message: _1 < 3 ? "No route to shop #{_1 % 2}" : "timeout") }
    retry_entry("Quick", "nameless", error: "")
    open_page("oxide/failures?filter=no+ROUTE")
    expect(browser.text("#oxide-failures tbody")).to include("No route to shop", "3 jobs match").and(satisfy { !_1.include?("(none)") })
    click("3 jobs match")
    expect(cells("messages")).to eq [["No route to shop 0", "2"], ["No route to shop 1", "1"]]
    browser.evaluate("document.querySelector('[name=filter]').value = ''")
    click("Filter")
    expect([cells("messages").first, cells("failed").size]).to eq [%w[timeout 37], 25]
    screenshot("group")
    click("← Back")
    expect(browser.map("[name=filter]", "it.value")).to eq ["no ROUTE"]

    click("Retry Now: Quick, IOError")
    form = browser.map("#oxide-question input", "[it.name, it.value]").to_h
    browser.evaluate("fetch(document.forms[0].action, { method: 'POST', body: new URLSearchParams(#{form.to_json}), redirect: 'manual' }) && 1")
    await_events("click")
    click("Retry Now")
    expect([results.uniq, queued.size]).to eq [["Retried 40 jobs."], 40]

    open_page("oxide/failures")
    click("Discard: Quick, (none)")
    click("Discard")
    expect(results).to eq ["Discarded 1 job."]
  end

  it "moves nothing under the pointer, so that a second click acts on no other row" do
    start_web
    names = Array.new(20) { format("n%02d", _1) }
    names.each { push("Quick", queue: _1) }
    entries = names.to_h { [_1, { "cron" => "@yearly", "class" => "Quick", "args" => [_1], "status" => _1 == "n14" ? "disabled" : "enabled" }] }
    start_worker(cron_file: write("cron.yml", entries.to_json))
    { "oxide/queues" => "Pause: n15", "oxide/cron" => "Run now: n15", "oxide" => "Pause: n01" }.each do |path, name|
      await_page(path) { browser.map("[aria-label='#{name}']", "1").any? }
      point = centre_of(name)
      leaving { browser.click_at(*point) }
      expect(browser.evaluate("document.elementFromPoint(#{point.join(",")}).ariaLabel")).to end_with name[/: .*/]
      expect(browser.map(".oxide-results", "it.getBoundingClientRect().bottom <= innerHeight")).to eq [true]
    end
    eventually { ids == ["n15"] }
    expect(paused).to contain_exactly("n15", "n01")

    # The page's clock stands still, so that the second click comes soon enough however slow this machine is.
    browser.on_each_page("Date.now = () => 1") do
      open_page("oxide/queues")
      point = centre_of("Pause: n16")
      leaving { browser.click_at(*point) }
      browser.evaluate("addEventListener('click', (event) => window.ignored = event.defaultPrevented)")
      browser.click_at(*point)
      expect([browser.evaluate("window.ignored"), paused]).to match [true, include("n16")]
    end
  end

  it "keeps the keyboard's focus visible and clear of the footer" do
    start_web
    24.times { push("Quick", queue: "q#{_1}") }
    open_page("oxide/queues")
    browser.evaluate("document.querySelector('[aria-label=\"Pause: q0\"]').focus()")
    seen = <<~JS
      (it => (box => [it.contains(document.elementFromPoint(box.x + box.width / 2, box.bottom - 1)), parseFloat(getComputedStyle(it).outlineWidth) >= 2])
        (it.getBoundingClientRect()))(document.activeElement)
    JS
    expect(Array.new(30) { browser.press("\uE004") || browser.evaluate(seen) }.uniq).to eq [[true, true]]
    name = browser.evaluate("document.activeElement.ariaLabel")
    leaving { browser.press("\uE007") }
    expect(browser.evaluate("document.activeElement.ariaLabel")).to eq name.sub("Pause", "Unpause")
    browser.prefer("dark")
    screenshot("focus", whole: false)
  end

  it "says what happened to an entry that is gone, to a wrong request and when Redis hangs" do
    start_web(setup: "config.redis = { timeout: 3, reconnect_attempts: 0 }")
    open_page("oxide/queues")
    browser.type("//input[@name='name']", "Billing::ChrageJob")
    click("Pause class")
    expect(results.last).to start_with "No class Billing::ChrageJob is known here"
    open_page("oxide/failures/group?class=A&error=B")
    expect(results).to eq ["No job is left in that group."]
    open_page("oxide/failures/confirm?do=discard")
    expect(browser.text).to include "Its “class” is missing or wrong"

    open_page("oxide/queues")
    redis.call("CLIENT", "PAUSE", 120_000)
    click("Unpause class: Billing::ChrageJob")
    expect(browser.text).to include("Redis did not answer", "may have been done")
    screenshot("no-redis")
  end
end
