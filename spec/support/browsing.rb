# frozen_string_literal: true

# Uses the Web UI in one Chromium, which all the examples of a file share because it is slow to start.
module Browsing
  class << self
    def included(group) = group.after(:context) { Browsing.close }

    def browser(driver) = @browser ||= Browser.new(driver, @dir = Dir.mktmpdir("oxide-browser"))

    def close
      @browser&.kill
      FileUtils.rm_rf(@dir) if @dir
      @browser = @dir = nil
    end
  end

  def browser = @browser ||= Browsing.browser(program("chromedriver")).tap(&:reset)

  def open_page(path) = browser.visit(web_url(path))

  def await_page(path, &) = eventually { open_page(path).then(&) }

  # Waits for the page that the block leads to.
  def leaving
    browser.evaluate("window.left = true")
    yield
    eventually(60) { browser.evaluate("!window.left && document.readyState == 'complete'") }
  end

  # With the page's clock put forward, so that it is not taken for the second click of a double click.
  def click(name)
    control = "[...document.querySelectorAll('.oxide :is(a, button)')].find(it => [it.ariaLabel, it.textContent].includes(#{name.to_json}))"
    browser.evaluate("Date.now = (now => () => now + 5000)(Date.now())")
    leaving { browser.evaluate("#{control}.click()") }
  end

  def centre_of(name)
    control = "document.querySelector(#{"[aria-label='#{name}']".to_json})"
    browser.evaluate("#{control}.scrollIntoView({ block: 'center', behavior: 'instant' })")
    browser.evaluate("(box => [box.x + box.width / 2, box.y + box.height / 2].map(Math.round))(#{control}.getBoundingClientRect())")
  end

  def faint_texts = browser.evaluate("(#{File.read("#{__dir__}/contrast.js")})")

  def results = browser.map(".oxide-results p", "it.innerText")

  def cells(section) = browser.map("#oxide-#{section} tbody tr", "[...it.cells].map(it => it.innerText)")

  def screenshot(*name, **)
    browser.screenshot(File.join(FileUtils.mkdir_p("#{Sandbox::ROOT}/tmp/web-#{Sidekiq::MAJOR}").first, "#{name.join("-")}.png"), **)
  end
end
