# frozen_string_literal: true

require "json"
require "net/http"

# Headless Chromium, through WebDriver.
class Browser
  ELEMENT = "element-6066-11e4-a52e-4f735466cecf"
  FLAGS = %w[--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update
             --disable-sync --disable-dev-shm-usage --hide-scrollbars].freeze

  def initialize(driver, dir)
    @port = Ports.take
    @driver = Child.new(driver, "--port=#{@port}", log: File.join(dir, "chromedriver.log")).tap { _1.await("started successfully") }
    # Chromium's sandbox does not start as root.
    args = [*FLAGS, "--user-data-dir=#{dir}/profile", *("--no-sandbox" if Process.euid.zero?)]
    wanted = { "goog:chromeOptions" => { args: }, "goog:loggingPrefs" => { browser: "SEVERE" } }
    @session = "/session/#{request(:post, "/session", capabilities: { alwaysMatch: wanted })["sessionId"]}"
    devtools("Network.enable")
    reset
  end

  def reset
    devtools("Network.clearBrowserCookies")
    devtools("Network.setBlockedURLs", urls: [])
    resize(1280)
    prefer("light")
    speak("en")
  end

  def visit(url) = request(:post, "/url", url:)

  def evaluate(expression) = request(:post, "/execute/sync", script: "return #{expression}", args: [])

  def text(css = "body") = evaluate("document.querySelector(#{css.to_json})?.innerText") || ""

  # The values of an expression of `it`, for each element that matches.
  def map(css, expression) = evaluate("[...document.querySelectorAll(#{css.to_json})].map(it => #{expression})")

  def click(xpath) = request(:post, "/element/#{find(xpath)}/click")

  def click_at(left, top)
    %w[mousePressed mouseReleased].each { devtools("Input.dispatchMouseEvent", type: _1, x: left, y: top, button: "left", clickCount: 1) }
  end

  # WebDriver has a character for each key.
  def press(key) = request(:post, "/actions", actions: [{ type: "key", id: "keys", actions: %w[keyDown keyUp].map { { type: _1, value: key } } }])

  # Runs the script before each page's own, for the length of the block.
  def on_each_page(source)
    added = devtools("Page.addScriptToEvaluateOnNewDocument", source:)
    yield
  ensure
    devtools("Page.removeScriptToEvaluateOnNewDocument", identifier: added["identifier"])
  end

  def type(xpath, text) = request(:post, "/element/#{find(xpath)}/value", text:)

  def resize(width, height = 600) = devtools("Emulation.setDeviceMetricsOverride", width:, height:, deviceScaleFactor: 1, mobile: false)

  def prefer(scheme) = devtools("Emulation.setEmulatedMedia", features: [{ name: "prefers-color-scheme", value: scheme }])

  def speak(language) = devtools("Network.setExtraHTTPHeaders", headers: { "Accept-Language" => language })

  def block_scripts = devtools("Network.setBlockedURLs", urls: ["*.js"])

  # What the console has logged since the last call: failed requests, and breaches of the content security policy.
  def errors = request(:post, "/se/log", type: "browser").map { _1["message"] }

  def screenshot(path, whole: true)
    size = evaluate("[innerWidth, innerHeight]")
    resize(size.first, evaluate("document.documentElement.scrollHeight")) if whole
    File.binwrite(path, request(:get, "/screenshot").unpack1("m"))
    resize(*size)
  end

  def kill
    request(:delete, "")
  ensure
    @driver.kill
  end

  private

  def find(xpath) = request(:post, "/element", using: "xpath", value: xpath)[ELEMENT]

  def devtools(cmd, **params) = request(:post, "/goog/cdp/execute", cmd:, params:)

  def request(verb, path, **body)
    response = Net::HTTP.start("127.0.0.1", @port, nil) do |http|
      http.send_request(verb.upcase.to_s, "#{@session}#{path}", (JSON.generate(body) if verb == :post), "content-type" => "application/json")
    end
    JSON.parse(response.body.force_encoding("UTF-8"))["value"].tap { |value| raise value.to_s unless response.code == "200" }
  end
end
