# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Tracing
      # A job's span as Ruby's OpenTelemetry API sees it. What the job sets is passed to the span in Rust.
      class Span < OpenTelemetry::Trace::Span
        # Ruby's SDK reads these from any parent that is recording.
        attr_reader :realtime_start_timestamp, :monotonic_start_timestamp

        def initialize(extracted, job_span)
          parts = %i[trace_id span_id trace_flags tracestate].to_h { |part| [part, extracted.public_send(part)] }
          super(span_context: OpenTelemetry::Trace::SpanContext.new(**parts))
          @job_span = job_span
          @realtime_start_timestamp = ::Process.clock_gettime(::Process::CLOCK_REALTIME, :nanosecond)
          @monotonic_start_timestamp = ::Process.clock_gettime(::Process::CLOCK_MONOTONIC, :nanosecond)
        end

        def recording? = context.trace_flags.sampled? && @job_span.open?

        def set_attribute(key, value) = add_attributes(key => value)
        alias []= set_attribute

        def add_attributes(attributes) = annotate(attributes: attributes.to_h)

        def add_event(name, attributes: nil, timestamp: nil)
          annotate(event: { name: name.to_s, at: (timestamp || Time.now).to_f, attributes: attributes.to_h })
        end

        def add_link(link)
          target = link.span_context
          traceparent = "00-#{target.hex_trace_id}-#{target.hex_span_id}-0#{target.trace_flags.sampled? ? 1 : 0}"
          annotate(link: { traceparent:, attributes: link.attributes.to_h })
        end

        def record_exception(exception, attributes: nil)
          exception = Encryption::SealedError.of(exception) if Encryption.inside_job?
          details = %w[exception.type exception.message exception.stacktrace].zip(Tracing.describe(exception)).to_h
          add_event("exception", attributes: details.merge(attributes.to_h))
          nil
        end

        def status=(status)
          case status.code
          when OpenTelemetry::Trace::Status::OK then annotate(ok: nil)
          when OpenTelemetry::Trace::Status::ERROR then annotate(error: status.description.to_s)
          end
        end

        def name=(name)
          annotate(name: name.to_s)
        end

        private

        def annotate(change)
          @job_span.annotate(Tracing.dump(change)) if recording?
          self
        rescue StandardError => e
          OpenTelemetry.handle_error(exception: e, message: "A change to the job's span was left out")
          self
        end
      end
    end
  end
end
