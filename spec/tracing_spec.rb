# frozen_string_literal: true

RSpec.describe "Tracing" do
  let(:collector) { own(Collector.new) }
  let(:trace_id) { SecureRandom.hex(16) }
  let(:traceparent) { "00-#{trace_id}-00f067aa0ba902b7-01" }

  def worker(*, env: {}, **) = start_worker(*, env: collector.env.merge(env), **)

  def client(code, env = {}) = script(code, env: collector.env.merge(env))

  def client_log(env) = start_script("Quick.perform_async", env: collector.env.merge(env)).tap { finish(_1) }.log

  def dropped_spans = metrics['oxide_telemetry_dropped_total{kind="span"}']

  def consumer(jid) = eventually { collector.spans.find { _1.kind == 5 && _1.attributes["messaging.message.id"] == jid } }

  { "in Rust" => "", "through Ruby" => "config.client_middleware { _1.add(Class.new { def call(*) = yield }) }" }.each do |way, setup|
    it "leads all three attempts of a delayed job back to its enqueue, with due jobs moved #{way}" do
      worker(setup:)
      jid = client('Failing.perform_in(0.2, "secret-argument")')
      [1, 2].each do |attempt|
        eventually { entries("retry").first&.fetch("retry_count") == attempt - 1 }
        open_gate("mended") if attempt == 2
        make_due("retry")
      end

      attempts = collector.await("Failing process", 3)
      producer, *others = collector.named("default publish")
      expect([producer.kind, others]).to eq [4, []]
      expect(attempts).to all(have_attributes(trace_id: producer.trace_id, parent_id: producer.id, kind: 5))
      expect(attempts.map { [_1.attributes["messaging.sidekiq.attempt"], _1.status["code"]] }).to eq [[1, 2], [2, 2], [3, 0]]
      expect(attempts.first.events["exception"])
        .to match("exception.type" => "RuntimeError", "exception.message" => "boom", "exception.stacktrace" => /jobs\.rb/)
      expect(attempts.last.attributes).to include("messaging.system" => "sidekiq", "messaging.operation.type" => "process", "messaging.message.id" => jid,
                                                  "messaging.destination.name" => "default", "messaging.sidekiq.time_in_queue" => be >= 0)
      expect(collector.spans.to_s).not_to include "secret-argument"
    end
  end

  it "makes a span for each job of a bulk push, and leaves a context that is there" do
    client(%(Quick.perform_bulk([[1], [2]]); Quick.set(traceparent: "#{traceparent}").perform_async(3)))
    expected = collector.await("default publish", 3).first(2).map { "00-#{_1.trace_id}-#{_1.id}-01" }
    expect(queued.map { _1["traceparent"] }).to eq [*expected, traceparent]
  end

  it "joins a young job's trace, links to an old one's, and roots the rest" do
    now = Time.now.to_f
    young = [now - 5, ((now - 5) * 1000).to_i, now * 1000].map { push("Quick", traceparent:, tracestate: "vendor=x", created_at: _1) }
    old = [{ created_at: now - 61 }, { created_at: ((now - 61) * 1000).to_i }, { created_at: nil }, { created_at: "soon" },
           { oxide_trace_began_at: now - 601 }].map { push("Quick", traceparent:, **_1) }
    plain = [nil, "nonsense", "00-#{"0" * 32}-00f067aa0ba902b7-01", 42].map { push("Quick", traceparent: _1) }
    worker

    expect(young.map { consumer(_1) }).to all(have_attributes(trace_id:, parent_id: "00f067aa0ba902b7", links: [], trace_state: "vendor=x"))
    expect(old.map { consumer(_1) }).to all(have_attributes(parent_id: "", links: [[trace_id, "00f067aa0ba902b7"]]))
    expect(plain.map { consumer(_1) }).to all(have_attributes(parent_id: "", links: []))
  end

  it "ends the trace of a job that enqueues itself forever" do
    push("Chain", traceparent:, baggage: "tenant=7")
    worker("-c", 1, trace_parent_window: 0.2, setup: "class Chain < Quick; def perform = (sleep 0.02; Chain.perform_async); end")
    links = eventually do
      traces = collector.named("Chain process").chunk_while { _1.trace_id == _2.trace_id }.to_a
      traces if traces.size >= 3 && traces.any? { _1.size >= 3 }
    end
    links.each_cons(2) { |earlier, later| expect(later.first.links).to match [[earlier.last.trace_id, String]] }
    redis.call("SADD", "paused", "default")
    expect(eventually { queued.first }).to include("baggage" => "tenant=7")
  end

  it "ends the trace of a fast chain after a hundred jobs" do
    push("Chain", 1, traceparent:)
    worker(setup: "class Chain < Quick; def perform(hop) = (Chain.perform_async(hop + 1) if hop < 250); end")
    expect(collector.await("Chain process", 250).map(&:trace_id).tally.values.sort).to eq [50, 100, 100]
  end

  it "records a shutdown as an error and an interruption or a skip as none, and flushes them at exit" do
    %w[Counting Skipping].each { push(_1) }
    push("Gated", 1, "never")
    setup = "class Skipping < Quick; def perform = raise(Sidekiq::JobRetry::Skip); end"
    process = worker("-t", 2, env: { "OTEL_BSP_SCHEDULE_DELAY" => "600000" }, setup:)
    %w[start iteration].each { await_events(_1) }
    process.signal("TERM")
    await_events("quiet")
    open_gate
    process.wait
    expect(collector.spans.to_h { [_1.name, _1.attributes["error.type"]] })
      .to eq("Skipping process" => nil, "Counting process" => nil, "Gated process" => "Sidekiq::Shutdown")
  end

  it "exports from each child of a forking web process, under ids of its own" do
    client("Quick.perform_async; 2.times { Process.wait(fork { Quick.perform_async }) }")
    expect(collector.named("default publish").map(&:trace_id).uniq.size).to eq 3
  end

  describe "by the standard variables" do
    it "sets the path, headers, compression, service and resource" do
      client("Quick.perform_async", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT" => "#{collector.url}/custom", "OTEL_EXPORTER_OTLP_HEADERS" => "x-key=a%20b",
                                    "OTEL_EXPORTER_OTLP_COMPRESSION" => "gzip", "OTEL_SERVICE_NAME" => "shop", "OTEL_RESOURCE_ATTRIBUTES" => "team=pay")
      expect(collector.requests.map { [_1.path, _1["x-key"], _1["content-encoding"], _1["content-type"]] })
        .to eq [["/custom", "a b", "gzip", "application/x-protobuf"]]
      expect(collector.spans.first.resource).to include("service.name" => "shop", "team" => "pay")
    end

    it "takes an empty variable as unset" do
      options = %w[ENDPOINT HEADERS TIMEOUT COMPRESSION PROTOCOL CERTIFICATE CLIENT_CERTIFICATE CLIENT_KEY].map { "EXPORTER_OTLP_TRACES_#{_1}" }
      empty = [*options, "SDK_DISABLED", "SERVICE_NAME", "TRACES_EXPORTER", "TRACES_SAMPLER", "BSP_MAX_QUEUE_SIZE"].to_h { ["OTEL_#{_1}", ""] }
      log = client_log(empty.merge("OTEL_EXPORTER_OTLP_HEADERS" => "x-key=100%2541", "OTEL_EXPORTER_OTLP_COMPRESSION" => "gzip"))
      expect(collector.requests.map { [_1.path, _1["x-key"], _1["content-encoding"]] }).to eq [["/v1/traces", "100%41", "gzip"]]
      expect(log).not_to include "OTEL_"
    end

    it "accepts zeros, upper case, a list of exporters and an encoded resource" do
      log = client_log("OTEL_EXPORTER_OTLP_TIMEOUT" => "0", "OTEL_BSP_EXPORT_TIMEOUT" => "0", "OTEL_BSP_SCHEDULE_DELAY" => "0",
                       "OTEL_EXPORTER_OTLP_PROTOCOL" => "HTTP/PROTOBUF", "OTEL_TRACES_EXPORTER" => "otlp, Console",
                       "OTEL_RESOURCE_ATTRIBUTES" => "team=pay%2C%20caf%C3%A9")
      expect(collector.spans).to match [have_attributes(resource: include("team" => "pay, café", "service.name" => "unknown_service:ruby"))]
      expect(log).to include(%("span_id":"#{collector.spans.first.id}")).and(satisfy { !_1.include?("OTEL_") })
    end

    it "warns of each value that it cannot use, and exports without it" do
      wrong = { "OTEL_BSP_MAX_QUEUE_SIZE" => "-1", "OTEL_TRACES_SAMPLER" => "sometimes", "OTEL_EXPORTER_OTLP_COMPRESSION" => "brotli",
                "OTEL_EXPORTER_OTLP_PROTOCOL" => "carrier-pigeon", "OTEL_SDK_DISABLED" => "1" }
      expect(client_log(wrong)).to include(*wrong.map { |name, value| %(#{name} is "#{value}", and is ignored) })
      expect(collector.spans.size).to eq 1
    end

    it "warns of a timeout that can only have meant seconds, and gives the collector that long" do
      collector.answer = :nothing
      push("Quick")
      process = worker(env: { "OTEL_EXPORTER_OTLP_TIMEOUT" => "0.5" })
      expect(process.log).to match(/OTEL_EXPORTER_OTLP_TIMEOUT is 0.5, and is taken as seconds.* write 500$/)
      process.await("#{collector.url}: timed out after 500ms")
    end

    it "keeps to the limit on attributes" do
      client("Quick.perform_async", "OTEL_ATTRIBUTE_COUNT_LIMIT" => "2")
      expect(collector.spans.first.attributes.size).to eq 2
    end

    it "trusts a private CA, and shows a client certificate" do
      pki = Certificates.new(dir)
      secure = own(Collector.new(SSLEnable: true, SSLCertificate: OpenSSL::X509::Certificate.new(File.read(pki.cert_file)),
                                 SSLPrivateKey: OpenSSL::PKey.read(File.read(pki.key_file)), SSLCACertificateFile: pki.ca_file,
                                 SSLVerifyClient: OpenSSL::SSL::VERIFY_PEER | OpenSSL::SSL::VERIFY_FAIL_IF_NO_PEER_CERT))
      client("Quick.perform_async", secure.env.merge("OTEL_EXPORTER_OTLP_CERTIFICATE" => pki.ca_file, "OTEL_EXPORTER_OTLP_CLIENT_KEY" => pki.key_file,
                                                     "OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE" => pki.cert_file))
      expect(secure.spans.size).to eq 1
    end

    it "samples, and passes the decision on" do
      client("Quick.perform_async", "OTEL_TRACES_SAMPLER" => "always_off")
      expect([collector.requests, queued.first["traceparent"]]).to match [[], /-00\z/]
    end

    it "prints spans with the console exporter" do
      push("Quick")
      expect(JSON.parse(worker(env: { "OTEL_TRACES_EXPORTER" => "console" }).await(/^\{.*"Quick process".*\}$/))).to include("error" => nil)
    end

    [{ "OTEL_SDK_DISABLED" => "true" }, { "OTEL_TRACES_EXPORTER" => "none" }, { "SIDEKIQ_OXIDE_TRACING" => "false" },
     { "OTEL_EXPORTER_OTLP_ENDPOINT" => nil }].each do |off|
      it "touches no payload and connects nowhere with #{off}" do
        client("Quick.perform_async", off)
        expect([collector.requests, queued.first.keys.sort]).to eq [[], %w[args class created_at enqueued_at jid queue retry]]
      end
    end

    it "names a protocol that it does not speak, and still runs jobs" do
      push("Quick")
      expect(worker(env: { "OTEL_EXPORTER_OTLP_PROTOCOL" => "grpc" }).log).to match(/OTEL_EXPORTER_OTLP_PROTOCOL is "grpc".*tracing off/m)
      await_events("done")
    end
  end

  describe "with proxy variables" do
    let(:no_proxies) { ENV.keys.grep(/_proxy\z/i).to_h { [_1, nil] } }
    let(:proxy) { own(TunnelProxy.new(URI(collector.url).port)) }

    it "sends to an http:// endpoint through HTTP_PROXY, and not through HTTPS_PROXY" do
      other = own(TunnelProxy.new(URI(collector.url).port))
      client_log(no_proxies.merge("OTEL_EXPORTER_OTLP_ENDPOINT" => "http://collector.test:4318", "HTTP_PROXY" => proxy.url, "HTTPS_PROXY" => other.url))
      expect([proxy.targets, other.targets, collector.spans.size]).to eq [["collector.test:4318"], [], 1]
    end

    it "reaches a collector on loopback directly" do
      client_log(no_proxies.merge("HTTP_PROXY" => proxy.url, "HTTPS_PROXY" => proxy.url))
      expect([proxy.targets, collector.spans.size]).to eq [[], 1]
    end

    it "names a proxy that is down, without its password" do
      log = client_log(no_proxies.merge("OTEL_EXPORTER_OTLP_ENDPOINT" => "http://collector.test", "HTTP_PROXY" => "http://me:secret@127.0.0.1:#{port}"))
      expect(log).to include("http://collector.test through the proxy http://127.0.0.1:#{port}: Connection refused").and(satisfy { !_1.include?("secret") })
    end
  end

  describe "when an export fails" do
    it "names a refused connection, without the URL's secrets" do
      log = client_log("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT" => "http://me:secret@127.0.0.1:#{port}/secret?key=secret")
      expect(log).to include("export works again: http://127.0.0.1:#{port}: Connection refused").and(satisfy { !_1.include?("secret") })
    end

    it "names a certificate that it does not trust" do
      pki = Certificates.new(dir)
      secure = own(Collector.new(SSLEnable: true, SSLCertificate: OpenSSL::X509::Certificate.new(File.read(pki.cert_file)),
                                 SSLPrivateKey: OpenSSL::PKey.read(File.read(pki.key_file))))
      expect(client_log(secure.env)).to match(/#{secure.url}: .*UnknownIssuer/)
    end

    { 401 => "401 Unauthorized", 301 => "301 Moved Permanently" }.each do |status, text|
      it "names the answer #{text}" do
        collector.answer = status
        expect(client_log({})).to include "#{collector.url}: it answered #{text}"
        expect(collector.requests.size).to eq 1
      end
    end

    it "counts the spans that a partial success rejects, logs the reason once, and does not send them again" do
      collector.reject(2, "too old")
      push_many("Quick", 1..10)
      process = worker(metrics_port: port, env: { "OTEL_BSP_MAX_EXPORT_BATCH_SIZE" => "5", "OTEL_BSP_SCHEDULE_DELAY" => "600000" })
      eventually { dropped_spans == 4 }
      process.stop
      expect([process.log.scan(/The collector rejected.*/), collector.spans.size]).to eq [[%(The collector rejected 2 of 5 spans, and says "too old")], 10]
    end
  end

  { 503 => 4, 400 => 1 }.each do |answer, requests|
    it "sends a batch #{requests} times to a collector that answers #{answer}" do
      collector.answer = answer
      push("Quick")
      worker.await(/Spans are dropped until their export works again.*answered #{answer}/)
      expect(collector.requests.count { _1.body == collector.requests.first.body }).to eq requests
    end
  end

  describe "with a collector that never answers" do
    let(:no_timeout) { { "OTEL_EXPORTER_OTLP_TIMEOUT" => "0", "OTEL_BSP_EXPORT_TIMEOUT" => "0" } }

    before { collector.answer = :nothing }

    it "waits for it once at exit" do
      push("Quick")
      process = worker(env: no_timeout)
      await_events("done")
      expect(process.stop).to be_success
      expect(process.log.scan("Stopped waiting for the last spans to be exported, after 3s").size).to eq 1
    end

    it "drops large spans long before the queue has its number of them" do
      setup = %(config.error_handlers.clear; class Deep < Quick; def perform(*) = raise(RuntimeError, "boom", ["x" * 9000]); end)
      process = worker(metrics_port: port, env: no_timeout, setup: "#{setup}; config.logger.level = :warn")
      push_raw(*Array.new(4000) { payload("Deep", retry: false) })
      eventually(60) { dropped_spans.positive? }
      process.await("Spans are dropped whenever their queue is full, at 16384 spans or 32 MB")
    end
  end

  [:nothing, 429, 503].each do |answer|
    it "runs jobs, counts dropped spans and exits while the collector answers #{answer}" do
      collector.answer = answer
      process = worker(metrics_port: port, env: { "OTEL_BSP_MAX_QUEUE_SIZE" => "50" })
      push_many("Quick", 1..500)
      await_events("done", 500)
      eventually { dropped_spans >= 300 }
      expect(process.stop).to be_success
    end
  end
end
