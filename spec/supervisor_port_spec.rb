# frozen_string_literal: true

RSpec.describe "The supervisor's port", :one_stack do
  include Supervising

  def run_on_both(first_id)
    2.times { |id| push("Gated", first_id + id, "gate-#{first_id}") && await_events("start", first_id + id + 1) }
    open_gate("gate-#{first_id}")
    eventually { job_metric("jobs_success_total", "Gated") == first_id + 2 }
  end

  def raw_answer(request) = TCPSocket.open("127.0.0.1", port) { |socket| socket.write(request) && socket.read }

  it "sums the workers' metrics but not the fleet's, and no counter falls when workers are replaced" do
    push_many("Quick", 1..7, queue: "idle")
    start_supervisor("-c", 1, metrics_port: port, sample_interval: 0.2)
    workers = await_workers(2)
    run_on_both(0)
    expect(eventually { metrics['queue_size{queue="idle"}'] }).to eq 7
    expect(metrics).to include("oxide_fetch_active" => 1, "oxide_supervised_workers" => 2)
    expect(job_metric("job_runtime_seconds_count", "Gated")).to eq 2
    before = metrics.select { |name, _| name.match?(/_(total|bucket|sum)\b/) && !name.match?(/fleet|batches/) }

    %w[KILL TERM].zip(workers) { |signal, pid| Process.kill(signal, pid) }
    await_workers(4)
    after = metrics
    expect(before.reject { |name, value| after[name]&.>=(value) }).to be_empty
    run_on_both(2)
    expect(eventually { metrics["oxide_fleet_crashes_total"] }).to eq 1
    expect(metrics).to include(*%w[crashed stopped].map { { %(oxide_supervised_worker_exits_total{cause="#{_1}"}) => 1 } })
  end

  it "keeps what a stopped worker counted after the last scrape" do
    start_supervisor(processes: 1, max_memory: 1000, metrics_port: port)
    push("Quick", 1)
    Process.kill("TERM", await_events("done").first["pid"])
    await_workers(2)
    expect(job_metric("jobs_success_total", "Quick")).to eq 1
  end

  it "has the same series as a lone worker, each once, and two of its own" do
    pages = [1, 2].map do |processes|
      at = Ports.take
      process = launch(processes:, metrics_port: at, sample_interval: 0.2)
      process.await(processes == 1 ? "is active" : "Ready, with")
      push("Quick", 1)
      text = eventually { get("/metrics", at:).body.then { _1 if _1.match?(/^sidekiq_jobs_success_total.* 1$/) && _1.include?("queue_size") } }
      process.stop
      text.lines.map { _1.start_with?("#") ? _1 : _1.rpartition(" ").first }
    end
    expect(pages.last.grep_v(/oxide_supervised/)).to match_array(pages.first.grep_v(/thread="endpoint"/))
  end

  it "is ready while any worker is, and live throughout" do
    supervisor = launch_supervisor(metrics_port: port, setup: "Sidekiq::Oxide.after_fork { note('after') && await_gate }")
    await_events("after", 2)
    expect([get("/readyz").body, get("/livez").code]).to match [/\A(worker \d+: booting\n){2}\z/, "200"]

    open_gate
    workers = await_workers(2)
    Process.kill("TSTP", workers.first)
    await_events("quiet")
    eventually { get("/readyz").code == "200" }
    Process.kill("TSTP", workers.last)
    eventually { get("/readyz").body.scan(/worker \d+: quiet/).size == 2 }
    supervisor.signal("TSTP")
    eventually { get("/readyz").body == "quiet: taking no new work\n" }
    expect(get("/livez").code).to eq "200"
  end

  it "answers with a frozen worker's last counters" do
    start_supervisor("-c", 1, metrics_port: port)
    run_on_both(0)
    Process.kill("STOP", await_workers(2).first)
    expect(job_metric("jobs_success_total", "Gated")).to eq 2
  end

  it "refuses bad requests as a worker's does, and is not held up by idle connections" do
    start_supervisor(metrics_port: port)
    idle = Array.new(40) { TCPSocket.new("127.0.0.1", port) }
    requests = ["HEAD /livez HTTP/1.1\r\n\r\n", "GET /x HTTP/1.1\r\n\r\n", "PUT /livez HTTP/1.1\r\n\r\n", "\0\r\n\r\n", "GET /#{"x" * 9000}", "GET /"]
    expect(requests.map { raw_answer(_1)[/\d{3}/] }).to eq %w[200 404 405 400 431 408]
  ensure
    idle&.each(&:close)
  end

  it "is taken once it is free, and the workers then sample the fleet" do
    holder = TCPServer.new("127.0.0.1", port)
    supervisor = start_supervisor(metrics_port: port, sample_interval: 0.2)
    expect(supervisor.log.scan("Cannot serve metrics").size).to eq 1
    holder.close
    supervisor.await("Serving metrics on")
    eventually { metrics["active_processes"] == 2 }
  end
end
