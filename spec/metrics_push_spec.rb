# frozen_string_literal: true

RSpec.describe "Metrics over OTLP", :one_stack do
  let(:collector) { own(Collector.new) }

  def env(**more)
    { "OTEL_METRICS_EXPORTER" => "otlp", "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT" => "#{collector.url}/v1/metrics",
      "OTEL_METRIC_EXPORT_INTERVAL" => "200", **more.transform_keys { "OTEL_#{_1.upcase}" } }
  end

  def worker(variables = {}, **) = start_worker(env: env(**variables), sample_interval: 0.2, **)

  def points(name) = collector.exports.flatten.select { _1.name == "sidekiq_#{name}" }

  def successes = points("jobs_success_total").map(&:value)

  it "are those of a scrape, under the same names" do
    2.times { push("Quick") }
    process = worker({ service_name: "shop" }, metrics_port: port)
    eventually { successes.last == 2 && points("jobs_dead_count").any? }
    export = eventually { collector.exports.last.then { |last| last if last.any? { _1.name == "sidekiq_jobs_dead_count" } } }
    expect(export.to_h { [_1.name, _1.type] }).to eq await_sampled_text.scan(/^# TYPE (\S+) (\S+)/).to_h

    runtime = export.find { _1.name == "sidekiq_job_runtime_seconds" }
    expect(runtime).to have_attributes(labels: { "queue" => "default", "worker" => "Quick" }, value: 2, delta?: false,
                                       resource: include("service.name" => "shop", "service.instance.id" => "#{Socket.gethostname}:#{process.pid}"))
    expect(runtime.raw).to include("sum" => be_within(1e-9).of(job_metric("job_runtime_seconds_sum", "Quick")), "explicitBounds" => have_attributes(size: 18),
                                   "bucketCounts" => satisfy { _1.size == 19 && _1.sum(&:to_i) == 2 })
  end

  it "include the queues' samples with no port, and the boot line says so" do
    push("Quick", queue: "unserved")
    process = worker
    expect(eventually { points("queue_size").first }).to have_attributes(labels: { "queue" => "unserved" }, value: 1)
    expect(process.log).to include("metrics pushed over OTLP")
  end

  it "start the fleet's counters at their first report, so that old crashes are no news" do
    redis.call("HSET", "oxide:v1:incidents:totals", "crashes", 7)
    worker
    first, second = eventually { points("oxide_fleet_crashes_total").then { _1 if _1.size > 1 } }
    expect([first, second].map { [_1.value, _1.raw["startTimeUnixNano"]] }).to eq [[7, first.raw.fetch("timeUnixNano")]] * 2
  end

  it "are off unless asked for" do
    variants = [{ metrics_exporter: "" }, { metrics_exporter: "prometheus" }, { sdk_disabled: "true" }].map { env(**_1) }
    variants << env.merge("SIDEKIQ_OXIDE_ENABLED" => "false")
    variants.map { start_script("Quick.perform_async", env: _1) }.each { finish(_1) }
    expect(collector.requests).to be_empty
  end

  it "are flushed as a worker or a client exits, but not by a process that has seen no job" do
    rarely = { metric_export_interval: "3600000" }
    script("Sidekiq::Oxide::MetricsApp.call({}).first", env: env(**rarely))
    expect(collector.requests).to be_empty

    script("3.times { Quick.perform_async }", env: env(**rarely))
    expect(points("jobs_enqueued_total").map(&:value)).to eq [3]
    process = worker(rarely)
    await_events("done", 3)
    expect([process.stop, successes.last]).to match [be_success, 3]
  end

  it "come from each child of a fork under an id of its own" do
    script("Quick.perform_async; Process.wait(fork { 2.times { Quick.perform_async } })",
           env: env(metric_export_interval: "3600000", resource_attributes: "service.instance.id=web.1"))
    sent = points("jobs_enqueued_total").to_h { [_1.resource["service.instance.id"], _1.value] }
    expect([sent.keys, sent.values]).to match [all(match(/\Aweb\.1:\d+\z/)), [2, 1]]
  end

  it "come from each worker of a supervisor, whose app has pushed as it loaded" do
    supervisor = launch(env:, processes: 2, sample_interval: 0.2, setup: "Quick.perform_async")
    pids = await_events("boot", 2).map { _1["pid"] }
    eventually { points("oxide_capsule_threads").map { _1.resource["service.instance.id"][/\d+\z/].to_i }.uniq.sort == pids.sort }
    eventually { points("queue_size").any? && successes.any? }
    expect([supervisor.stop, supervisor.log["WARN"], points("jobs_enqueued_total").map(&:value).uniq]).to match [be_success, nil, [1]]
  end

  it "follow the variables for every signal, unless metrics have their own" do
    script("Quick.perform_async", env: env(exporter_otlp_metrics_endpoint: "", exporter_otlp_endpoint: "#{collector.url}/base/", traces_exporter: "none",
                                           exporter_otlp_compression: "gzip", exporter_otlp_headers: "x-key=general",
                                           exporter_otlp_metrics_headers: "x-key=a%20b", exporter_otlp_traces_headers: "x-key=spans"))
    expect(collector.requests.map { [_1.path, _1["x-key"], _1["content-encoding"], _1["content-type"]] }.uniq)
      .to eq [["/base/v1/metrics", "a b", "gzip", "application/x-protobuf"]]
    expect(points("jobs_enqueued_total").last.value).to eq 1
  end

  it "lose no count to an outage as deltas, which is logged once" do
    process = worker({ exporter_otlp_metrics_temporality_preference: "delta" })
    push("Quick")
    eventually { successes.sum == 1 }
    collector.answer = 503
    process.await("Metrics cannot be exported")
    2.times { push("Quick") }
    await_events("done", 3)
    collector.requests.size.then { |count| eventually { collector.requests.size > count + 2 } }
    collector.answer = 200
    process.await("Metrics are exported again")
    process.stop
    expect([successes.sum, points("job_runtime_seconds").sum(&:value), points("jobs_success_total")]).to match [3, 3, all(be_delta)]
    expect(process.log.scan(/Metrics cannot be exported.*/)).to match [/answered 503/]
  end

  it "keep neither jobs nor the exit waiting for a collector that hangs" do
    collector.answer = :nothing
    process = worker({ exporter_otlp_timeout: "0", metric_export_timeout: "0" })
    eventually { collector.requests.any? }
    push_many("Quick", 1..100)
    await_events("done", 100)
    expect([process.stop, process.log.scan("Stopped waiting for the last metrics").size]).to match [be_success, 1]
  end

  it "count and log the points that the collector rejects" do
    collector.reject(2, "too many series")
    worker(metrics_port: port).await("too many series")
    expect(metrics['oxide_telemetry_dropped_total{kind="metric"}']).to be >= 2
  end

  it "stay off, and jobs run, with a protocol that we lack" do
    push("Quick")
    process = worker({ exporter_otlp_metrics_protocol: "grpc" })
    await_events("done")
    expect(process.log).to include('Metrics are not pushed: OTEL_EXPORTER_OTLP_METRICS_PROTOCOL is "grpc"')
  end
end
