# frozen_string_literal: true

RSpec.describe "The endpoint", :one_stack do
  def ask(bytes) = TCPSocket.open("127.0.0.1", port) { |socket| socket.write(bytes) && socket.gets }

  it "answers while a job holds the GVL" do
    start_worker(metrics_port: port)
    push("Hog", 1)
    eventually { File.exist?(File.join(dir, "hogging")) }
    expect(%w[/metrics /livez /readyz].map { get(_1).code }).to all(eq("200"))
    expect(metrics["oxide_fetch_active"]).to eq 1
  end

  it "fails /livez once Ruby has been stalled for a minute" do
    start_worker(metrics_port: port)
    push("Hog", 1)
    expect(eventually(100) { get("/livez").then { _1 if _1.code == "503" } }.body).to match(/Ruby has been stalled for 6\d s/)
    open_gate
    eventually { get("/livez").code == "200" }
  end

  it "fails /readyz when quiet, and stays live" do
    start_worker(metrics_port: port).signal("TSTP")
    await_events("quiet")
    expect(get("/readyz")).to have_attributes(code: "503", body: /quiet/)
    expect([get("/livez").code, metrics["oxide_fetch_active"]]).to eq ["200", 0]
  end

  it "refuses bad requests, and idle connections hold up no other" do
    start_worker(metrics_port: port)
    idle = Array.new(50) { TCPSocket.new("127.0.0.1", port) }
    expect(get("/readyz").code).to eq "200"
    answers = ["\0nonsense\r\n\r\n", "GET /#{"a" * 9000}", "POST /metrics HTTP/1.1\r\n\r\n", "GET /other HTTP/1.1\r\n\r\n", "GET /metr"].map { ask(_1) }
    expect(answers.map { _1.split[1] }).to eq %w[400 431 405 404 408]
  ensure
    idle&.each(&:close)
  end

  it "listens on loopback only, at the first free port of a range" do
    first = port - (port % 10)
    taken = TCPServer.new("127.0.0.1", first)
    expect(start_worker(metrics_port: "#{first}-#{first + 9}").log).to include "metrics on 127.0.0.1:#{first + 1}"
  ensure
    taken&.close
  end

  it "logs a busy port as an error, runs jobs, and takes the port once it is free" do
    taken = TCPServer.new("127.0.0.1", port)
    push("Quick")
    worker = start_worker(metrics_port: port)
    worker.await(/ERROR.*Cannot serve metrics on 127.0.0.1:#{port}/)
    await_events("done")
    taken.close
    worker.await("Serving metrics")
    expect(get("/livez").code).to eq "200"
  end
end
