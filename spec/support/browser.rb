# frozen_string_literal: true

require "json"
require "net/http"

# Headless Chromium, through WebDriver.
class Browser
  ELEMENT = "element-6066-11e4-a52e-4f735466cecf"
  FLAGS = %w[--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update
             --disable-sync --disable-dev-shm-usage --window-size=1200,1250].freeze

  def initialize(driver, dir)
    @port = Ports.take
    @driver = Child.new(driver, "--port=#{@port}", log: File.join(dir, "chromedriver.log")).tap { _1.await("started successfully") }
    # Chromium's sandbox does not start as root.
    args = [*FLAGS, "--user-data-dir=#{dir}/profile", *("--no-sandbox" if Process.euid.zero?)]
    @session = "/session/#{request(:post, "/session", capabilities: { alwaysMatch: { "goog:chromeOptions" => { args: } } })["sessionId"]}"
  end

  def visit(url) = request(:post, "/url", url:)

  def evaluate(expression) = request(:post, "/execute/sync", script: "return #{expression}", args: [])

  def text(css = "body") = evaluate("document.querySelector(#{css.to_json})?.innerText") || ""

  def click(xpath) = request(:post, "/element/#{request(:post, "/element", using: "xpath", value: xpath)[ELEMENT]}/click")

  def prefer(scheme)
    request(:post, "/goog/cdp/execute", cmd: "Emulation.setEmulatedMedia", params: { features: [{ name: "prefers-color-scheme", value: scheme }] })
  end

  def screenshot(path) = File.binwrite(path, request(:get, "/screenshot").unpack1("m"))

  def kill
    request(:delete, "")
  ensure
    @driver.kill
  end

  private

  def request(verb, path, **body)
    response = Net::HTTP.start("127.0.0.1", @port, nil) do |http|
      http.send_request(verb.upcase.to_s, "#{@session}#{path}", (JSON.generate(body) if verb == :post), "content-type" => "application/json")
    end
    JSON.parse(response.body.force_encoding("UTF-8"))["value"].tap { |value| raise value.to_s unless response.code == "200" }
  end
end
