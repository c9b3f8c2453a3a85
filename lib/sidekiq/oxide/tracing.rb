# frozen_string_literal: true

require_relative "core/server_part"
require_relative "tracing/job_span"

module Sidekiq
  module Oxide
    # Decides who makes Sidekiq's spans, and joins ours to Ruby's OpenTelemetry where the app has it.
    module Tracing
      ENDPOINTS = %w[OTEL_EXPORTER_OTLP_ENDPOINT OTEL_EXPORTER_OTLP_TRACES_ENDPOINT].freeze
      INSTRUMENTATION = "OpenTelemetry::Instrumentation::Sidekiq"

      autoload :PushSpan, File.expand_path("tracing/push_span", __dir__)
      autoload :RubyContext, File.expand_path("tracing/ruby_context", __dir__)
      autoload :RubySdk, File.expand_path("tracing/ruby_sdk", __dir__)
      autoload :Span, File.expand_path("tracing/span", __dir__)

      Configuration.define(:tracing, nil, "true or false") { boolean(_1) }
      Configuration.define(:trace_parent_window, 60, "seconds from 0 to #{Configuration::YEAR}") do |value|
        seconds(0..Configuration::YEAR, value)
      end

      # Keeps out the instrumentation's middleware when the app sets it up later.
      module WithoutInstrumentation
        def add(klass, *args) = (super unless Tracing.instrumentation?(klass))

        def prepend(klass, *args) = (super unless Tracing.instrumentation?(klass))
      end

      class InServer < Core::ServerPart
        def start = (Tracing.trace_jobs if @server.process.tracing?)

        def summary = Tracing.summary(@server.process)
      end

      class << self
        def on_require(settings)
          displace_instrumentation if settings.switch(:enabled) != false && settings.switch(:tracing)
        end

        def on_configure(settings) = (displace_instrumentation if settings.enabled && settings.tracing)

        def process_settings(settings)
          { tracing: wanted?(settings), trace_parent_window: settings.trace_parent_window }
        end

        def push_span(job) = PushSpan.new(job)

        def instrumentation?(klass) = klass.to_s.start_with?(INSTRUMENTATION)

        def wanted?(configuration)
          return false unless configuration.enabled
          return configuration.tracing unless configuration.tracing.nil?

          ENDPOINTS.any? { |name| !ENV[name].to_s.strip.empty? } && !instrumented?
        end

        # For the boot line.
        def summary(process)
          return process.tracing? ? "tracing on" : "tracing off" unless instrumented?
          unless Core::Setup.configuration.tracing
            return "spans by opentelemetry-instrumentation-sidekiq (set tracing = true for ours)"
          end

          owner = process.tracing? ? "sidekiq-oxide" : "nobody"
          "spans by #{owner} (set tracing = false for opentelemetry-instrumentation-sidekiq's)"
        end

        # Leaves one set of spans.
        def displace_instrumentation
          config = Sidekiq.default_configuration
          [config.client_middleware, config.server_middleware].each do |chain|
            chain.extend(WithoutInstrumentation).entries.reject! { |entry| instrumentation?(entry.klass) }
          end
        end

        # The W3C context of the code that is pushing a job.
        def ambient(execution)
          carrier = JobSpan.carrier_of(execution)
          return carrier unless api?

          w3c_fields = RubyContext.inject(RubyContext.of_push(execution, carrier))
          carrier ? carrier.except(*RubyContext::FIELDS).merge(w3c_fields) : w3c_fields
        end

        # Has Ruby's SDK, if there is one, sample a push's span. Call it as soon as the span has started.
        def sample_push(process, call, job, execution)
          return unless api? && (sdk = RubySdk.find(process))
          # The instrumentation was installed after our first push, and has made a span of its own.
          return sdk.drop_push(call) if instrumented? && !Core::Setup.configuration.tracing

          sdk.sample_push(call, job, execution)
        end

        def server_part(server) = InServer.new(server)

        # From now on, every job uses this feature.
        def trace_jobs
          @traces_jobs = true
          Core::Features.reconsider_classes
        end

        def serves_class?(_job_class) = @traces_jobs

        def on_start(execution)
          return unless execution.call

          execution.attach(JobSpan)
          RubySdk.find(execution.process)&.sample_job(execution.call, execution.job_hash) if api?
        end

        # Makes a job's span the current one in Ruby.
        def around_middleware(execution, _instance, &)
          carrier = JobSpan.carrier_of(execution) if api?
          carrier ? OpenTelemetry::Context.with_current(RubyContext.of_job(execution, carrier), &) : yield
        end

        # JSON for the crate, of values that the app gave to OpenTelemetry.
        def dump(value) = JSON.generate(plain(value))

        # An exception's class, message and backtrace, for a span.
        def describe(error)
          [error.class.to_s, error.message.to_s, Array(error.backtrace).map(&:b).join("\n")]
        rescue StandardError
          [error.class.to_s, "", ""]
        end

        private

        def api? = defined?(OpenTelemetry::Trace::Span)

        def instrumented?
          defined?(OpenTelemetry::Instrumentation::Sidekiq::Instrumentation) &&
            OpenTelemetry::Instrumentation::Sidekiq::Instrumentation.instance.installed?
        end

        # Mends what JSON cannot carry. The crate leaves out an attribute that is nil.
        def plain(value)
          case value
          when Hash then value.to_h { |key, item| [plain(key.to_s), plain(item)] }
          when Array then value.map { |item| plain(item) }
          when String then value.encode("UTF-8", invalid: :replace, undef: :replace)
          when Float then value if value.finite?
          else value
          end
        end
      end
    end
    private_constant :Tracing
  end
end
