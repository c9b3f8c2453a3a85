# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Tracing
      # Converts between a context of Ruby's OpenTelemetry and a carrier: the W3C fields, as a job has them.
      module RubyContext
        FIELDS = %w[traceparent tracestate baggage].freeze

        class << self
          # The context inside a running job, whose span is the current one.
          def of_job(execution, carrier, outer = OpenTelemetry::Context::ROOT)
            context = extract(carrier, outer)
            span = Span.new(OpenTelemetry::Trace.current_span(context).context, execution.part(JobSpan))
            OpenTelemetry::Trace.context_with_span(span, parent_context: context)
          end

          # The context of the code that is pushing. Ruby keeps one for each fiber, so a fiber or a thread that a job
          # starts has no span. The job's stands in, under any baggage that was set there.
          def of_push(execution, carrier)
            current = OpenTelemetry::Context.current
            return current if carrier.nil? || OpenTelemetry::Trace.current_span(current).context.valid?

            extract(inject(current), of_job(execution, carrier, current))
          end

          def extract(carrier, outer = OpenTelemetry::Context::ROOT)
            propagators.reduce(outer) { |context, propagator| propagator.extract(carrier, context:) }
          end

          def inject(context)
            propagators.each_with_object({}) { |propagator, carrier| propagator.inject(carrier, context:) }
          end

          private

          def propagators
            @propagators ||= [OpenTelemetry::Trace::Propagation::TraceContext, OpenTelemetry::Baggage::Propagation]
                             .map(&:text_map_propagator)
          end
        end
      end
    end
  end
end
