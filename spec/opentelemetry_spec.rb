# frozen_string_literal: true

# These run on the real gems where those are installed. Run them so after any change to the stand-in or the bridge.
RSpec.describe "Tracing beside Ruby's OpenTelemetry" do
  let(:collector) { own(Collector.new) }
  let(:app) { stand_in_folder("opentelemetry/instrumentation/sidekiq", "opentelemetry_stand_in") + fixture("opentelemetry_app") }
  let(:instrumentation) { 'require "opentelemetry/instrumentation/sidekiq"' }
  let(:trace_id) { SecureRandom.hex(16) }
  let(:traceparent) { "00-#{trace_id}-00f067aa0ba902b7-01" }

  def worker(setup = "configure_sdk", env: {}) = start_worker(env: collector.env.merge(env), setup: "#{app}\n#{setup}")

  def client(code, env: {}) = script(code, env: collector.env.merge(env), setup: app)

  def exported_jids = collector.spans.map { _1.attributes["messaging.message.id"] }

  it "nests a push under Ruby's span and Ruby's spans under the job's, and keeps what the job sets" do
    worker
    client('configure_sdk; with_baggage("tenant", "acme") { in_span("POST /orders") { Traced.perform_async } }')

    job = collector.await("Traced process").first
    request, query = await_events("span", 2).sort_by { _1["id"] }
    pushes = collector.await("default publish", 2)
    expect(pushes.map(&:parent_id)).to contain_exactly(request["own"], query["own"])
    expect(query).to include("trace" => request["trace"], "parent" => job.id)
    expect(job).to have_attributes(attributes: include("order" => 7), events: { "charged" => { "cents" => 1.5 } },
                                   status: { "code" => 2, "message" => "declined" })
    expect(await_events("done").first["id"]).to eq "acme"
  end

  it "gives a push from a job's fiber or thread the job's span, trace state and baggage" do
    push("Paging", traceparent:, tracestate: "vendor=x", baggage: "tenant=acme")
    worker
    job = collector.await("Paging process").first

    expect(collector.await("later publish", 4)).to all(have_attributes(trace_id:, parent_id: job.id))
    expect(queued("later").map { _1.values_at("tracestate", "baggage") })
      .to eq [*[%w[vendor=x tenant=acme]] * 3, %w[vendor=x page=2,tenant=acme]]
  end

  describe "takes the SDK's resource" do
    { "before our initializer" => "configure_sdk; Sidekiq::Oxide.configure {}",
      "after our initializer and a first push" => 'Sidekiq::Oxide.configure {}; Quick.set(queue: "unread").perform_async; configure_sdk',
      "in a startup hook" => "config.on(:startup) { configure_sdk }" }.each do |moment, setup|
      it "when it is configured #{moment}" do
        push("Querying")
        worker(setup, env: { "OTEL_SERVICE_NAME" => "overruled" })
        job = collector.await("Querying process").first
        expect(job.resource).to include("service.name" => "billing", "shard" => 7).and include(await_events("span").first["resource"])
      end
    end

    it "and its sampler, when a running worker configures it late" do
      process = worker("class Late < Quick; def perform = configure_sdk(NoiseSampler.new); end")
      push("Late")
      collector.await("Late process")
      %w[Noise Quick].each { push(_1) }
      await_events("done", 2)
      process.stop
      expect(collector.spans.to_h { [_1.name, _1.resource["service.name"]] })
        .to eq("Late process" => "unknown_service:ruby", "Quick process" => "billing")
    end

    it "in a forked child too" do
      client("configure_sdk; Quick.perform_async; Process.wait(fork { Quick.perform_async })")
      expect(collector.spans.map { _1.resource["service.name"] }).to eq %w[billing billing]
    end
  end

  describe "asks the SDK's sampler" do
    it "and exports nothing for an app that samples nothing" do
      process = worker("configure_sdk(Samplers::ALWAYS_OFF)")
      push("Querying", traceparent:)
      client("configure_sdk(Samplers::ALWAYS_OFF); Querying.perform_async")
      await_events("done", 2)
      process.stop
      expect([collector.requests, events("span")]).to eq [[], []]
    end

    it "from the moment that it is set, whatever the variables say, and passes each decision on" do
      before, during, after = client(<<~RUBY, env: { "OTEL_TRACES_SAMPLER" => "always_off" })
        jids = [Quick.perform_async]
        configure_sdk(Samplers::ALWAYS_ON)
        jids << Quick.perform_async
        OpenTelemetry.tracer_provider.sampler = Samplers::ALWAYS_OFF
        jids << Quick.perform_async
      RUBY
      expect(queued.to_h { [_1["jid"], _1["traceparent"][-2..]] }).to eq(before => "00", during => "01", after => "00")
      expect(exported_jids).to eq [during]
    end

    it "so that a ratio keeps or drops each trace whole" do
      setup = "configure_sdk(Samplers.parent_based(root: Samplers.trace_id_ratio_based(0.5)))"
      client("#{setup}; 60.times { Querying.perform_async }")
      kept = queued.map { _1["traceparent"].split("-")[1] }.select { _1[16].hex < 8 }
      process = worker(setup)
      await_events("done", 60)
      process.stop
      expect(collector.spans.map(&:trace_id)).to match_array(kept * 2)
      expect(events("span").map { _1["trace"] }).to match_array(kept)
    end

    it "of a push, and takes its attributes and trace state" do
      client(<<~RUBY)
        configure_sdk(NoiseSampler.new)
        Noise.perform_async
        with_baggage("tenant", "acme") { in_span("POST") { Quick.perform_async } }
        Noise.set(traceparent: "#{traceparent}").perform_async
      RUBY
      request = events("span").first
      expect(events("asked")[2]).to include("id" => "default publish", "span_kind" => "producer", "trace" => request["trace"],
                                            "parent" => [request["own"], false], "tenant" => "acme")
      expect(collector.spans).to match [have_attributes(trace_state: "rate=10", attributes: include("sample.rate" => 10))]
      expect(queued.map { _1.values_at("traceparent", "tracestate") })
        .to match [[/-00\z/, "rate=10"], ["00-#{request["trace"]}-#{collector.spans.first.id}-01", "rate=10"], [traceparent, nil]]
    end

    it "of a job, with its parent or its link" do
      young = push("Quick", traceparent:, baggage: "tenant=acme")
      old = push("Quick", traceparent:, created_at: stamp(Time.now - 3600))
      push("Noise", traceparent:)
      process = worker("configure_sdk(NoiseSampler.new)")
      await_events("done", 3)
      process.stop

      asked = events("asked").to_h { [_1["attributes"]["messaging.message.id"], _1] }
      expect(asked[young]).to include("id" => "Quick process", "span_kind" => "consumer", "trace" => trace_id, "links" => [],
                                      "parent" => ["00f067aa0ba902b7", true], "tenant" => "acme")
      expect(asked[old]).to include("parent" => nil, "links" => ["00f067aa0ba902b7"])
      expect(collector.spans.to_h { [_1.attributes["messaging.message.id"], _1.trace_id] }).to eq(young => trace_id, old => asked[old]["trace"])
    end

    it "except in an untraced block" do
      client("configure_sdk; OpenTelemetry::Common::Utilities.untraced { Quick.perform_async }")
      expect([collector.requests, queued.first["traceparent"]]).to match [[], /-00\z/]
    end

    it "and fails neither a push nor a job if it raises" do
      process = worker("configure_sdk(BrokenSampler.new)")
      client("configure_sdk(BrokenSampler.new); Quick.perform_async")
      expect(collector.await("Quick process").first).to have_attributes(status: include("code" => 0), resource: include("service.name" => "billing"))
      process.stop
      expect([process.log, ids.size]).to match [/The sampler failed.*no rules loaded/, 1]
    end
  end

  describe "makes one set of spans beside the Sidekiq instrumentation" do
    { nil => [/spans by opentelemetry-instrumentation-sidekiq \(set tracing = true/, 0, 2],
      "true" => [/spans by sidekiq-oxide \(set tracing = false/, 2, 0] }.each do |tracing, (boot_line, ours, theirs)|
      it "with tracing = #{tracing.inspect}" do
        env = { "SIDEKIQ_OXIDE_TRACING" => tracing }
        process = worker("#{instrumentation}; configure_sdk", env:)
        client("#{instrumentation}; configure_sdk; Quick.perform_async", env:)
        await_events("done")
        process.stop
        expect([process.log, collector.spans.size, ids("span").size]).to match [boot_line, ours, theirs]
      end
    end

    it "when that is installed after the first push" do
      first = client("#{instrumentation}; jid = Quick.perform_async; configure_sdk; Quick.perform_async; jid")
      expect([exported_jids, ids("span")]).to eq [[first], ["default publish"]]
    end
  end
end
