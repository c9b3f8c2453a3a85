# frozen_string_literal: true

module Sidekiq
  module Oxide
    # Decides who makes Sidekiq's spans, and joins ours to Ruby's OpenTelemetry where the app has it.
    module Tracing
      ENDPOINTS = %w[OTEL_EXPORTER_OTLP_ENDPOINT OTEL_EXPORTER_OTLP_TRACES_ENDPOINT].freeze
      INSTRUMENTATION = "OpenTelemetry::Instrumentation::Sidekiq"

      autoload :Span, File.expand_path("tracing/span", __dir__)

      # Keeps out the instrumentation's middleware when the app sets it up later.
      module WithoutInstrumentation
        def add(klass, *args) = (super unless Tracing.instrumentation?(klass))

        def prepend(klass, *args) = (super unless Tracing.instrumentation?(klass))
      end

      class << self
        def instrumentation?(klass) = klass.to_s.start_with?(INSTRUMENTATION)

        # What the core needs to make spans, or nil if it is to make none.
        def settings(configuration) = ({} if wanted?(configuration))

        # For the boot line.
        def summary(process, configuration)
          return process.tracing? ? "tracing on" : "tracing off" unless instrumented?
          unless configuration.tracing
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
        def ambient(attempt)
          carrier = attempt&.trace_context
          return carrier unless api?

          carrier = carrier ? carrier.except("baggage", "tracestate") : {}
          propagators.each { |propagator| propagator.inject(carrier) }
          carrier
        end

        # Makes a job's span the current one in Ruby.
        def within(attempt, &)
          return yield unless api?

          carrier = attempt.trace_context
          context = propagators.reduce(OpenTelemetry::Context::ROOT) do |outer, propagator|
            propagator.extract(carrier, context: outer)
          end
          span = Span.new(OpenTelemetry::Trace.current_span(context).context, attempt)
          OpenTelemetry::Context.with_current(OpenTelemetry::Trace.context_with_span(span, parent_context: context), &)
        end

        # An exception's class, message and backtrace, for a span.
        def describe(error)
          [error.class.to_s, error.message.to_s, Array(error.backtrace).map(&:b).join("\n")]
        rescue StandardError
          [error.class.to_s, "", ""]
        end

        private

        def wanted?(configuration)
          return false unless configuration.enabled
          return configuration.tracing unless configuration.tracing.nil?

          ENDPOINTS.any? { |name| !ENV[name].to_s.strip.empty? } && !instrumented?
        end

        def api? = defined?(OpenTelemetry::Trace::Span)

        def instrumented?
          defined?(OpenTelemetry::Instrumentation::Sidekiq::Instrumentation) &&
            OpenTelemetry::Instrumentation::Sidekiq::Instrumentation.instance.installed?
        end

        def propagators
          @propagators ||= [OpenTelemetry::Trace::Propagation::TraceContext, OpenTelemetry::Baggage::Propagation]
                           .map(&:text_map_propagator)
        end
      end
    end
    private_constant :Tracing
  end
end
