# frozen_string_literal: true

# These gems are not in the bundle. Install them, or name their lib folders in RUBYLIB.
RSpec.describe "Tracing beside Ruby's OpenTelemetry" do
  let(:collector) { own(Collector.new) }
  let(:sdk) { <<~RUBY }
    require "opentelemetry/sdk"
    recorder = Class.new(OpenTelemetry::SDK::Trace::SpanProcessor) do
      def on_finish(span) = note("span", span.name, trace: span.context.hex_trace_id, own: span.context.hex_span_id, parent: span.parent_span_id.unpack1("H*"))
    end
    OpenTelemetry::SDK.configure { |sdk| sdk.add_span_processor(recorder.new); sdk.use_all }
    TRACER = OpenTelemetry.tracer_provider.tracer("app")
  RUBY
  let(:env) { collector.env.merge(Sandbox::WITHOUT_BUNDLER) }

  def needs(feature)
    skip "#{feature} is not installed" unless spawn_child(RbConfig.ruby, "-e", "require '#{feature}'", env:).wait.success?
  end

  it "nests a push under Ruby's span and Ruby's spans under the job's, and keeps what the job sets" do
    needs "opentelemetry/sdk"
    start_worker(env:, setup: <<~RUBY)
      #{sdk}
      class Traced < Quick
        def perform
          span = OpenTelemetry::Trace.current_span
          span.set_attribute("order", 7).add_event("charged", attributes: { "cents" => 1.5 })
          span.status = OpenTelemetry::Trace::Status.error("declined")
          TRACER.in_span("SELECT") { Quick.perform_async(OpenTelemetry::Baggage.value("tenant")) }
        end
      end
    RUBY
    script(<<~RUBY, env:, setup: sdk)
      OpenTelemetry::Context.with_current(OpenTelemetry::Baggage.set_value("tenant", "acme")) do
        TRACER.in_span("POST /orders") { Sidekiq::Client.push("class" => "Traced", "args" => []) }
      end
    RUBY

    job = collector.await("Traced process").first
    request, query = await_events("span", 2).sort_by { _1["id"] }
    pushes = collector.await("default publish", 2)
    expect(pushes.map(&:parent_id)).to contain_exactly(request["own"], query["own"])
    expect(query).to include("trace" => request["trace"], "parent" => job.id)
    expect(job).to have_attributes(attributes: include("order" => 7), events: { "charged" => { "cents" => 1.5 } },
                                   status: { "code" => 2, "message" => "declined" })
    expect(await_events("done").first["id"]).to eq "acme"
  end

  { nil => [/spans by opentelemetry-instrumentation-sidekiq \(set tracing = true/, 0, 2],
    "true" => [/spans by sidekiq-oxide \(set tracing = false/, 2, 0] }.each do |tracing, (boot_line, ours, theirs)|
    it "makes one set of spans beside the Sidekiq instrumentation, with tracing = #{tracing.inspect}" do
      needs "opentelemetry-instrumentation-sidekiq"
      setup = "require 'opentelemetry-instrumentation-sidekiq'\n#{sdk}"
      worker = start_worker(env: env.merge("SIDEKIQ_OXIDE_TRACING" => tracing), setup:)
      script("Quick.perform_async", env: env.merge("SIDEKIQ_OXIDE_TRACING" => tracing), setup:)
      await_events("done")
      worker.stop
      expect([worker.log, collector.spans.size, ids("span").size]).to match [boot_line, ours, theirs]
    end
  end
end
