# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Tracing
      # Gives a span that the crate has just started the resource and the sampling decision that Ruby's SDK would give
      # it. An app may configure its SDK, or swap the sampler, at any time, so every span looks at the provider afresh.
      class RubySdk
        DROP = { sampled: false, tracestate: "", attributes: {} }.freeze

        class << self
          # The last resource that the crate was given, with the process that took it: a fork has a new one.
          attr_accessor :applied

          # Nil until the app has configured an SDK. The API's own provider has no sampler.
          def find(process)
            provider = OpenTelemetry.tracer_provider
            new(process, provider) if provider.respond_to?(:sampler) && provider.respond_to?(:resource)
          end
        end

        def initialize(process, provider)
          @process = process
          @provider = provider
        end

        def sample_push(call, job, execution)
          sample(:producer, call) do |parameters|
            context = RubyContext.of_push(execution, JobSpan.carrier_of(execution))
            result = OpenTelemetry::Common::Utilities.untraced?(context) ? DROP : ask(:producer, parameters, context)
            rewrite_carrier(job, result) if job["traceparent"] == parameters["traceparent"]
            result
          end
        end

        def sample_job(call, job)
          sample(:consumer, call) do |parameters|
            fields = parameters["has_parent"] ? RubyContext::FIELDS : ["baggage"]
            carrier = job.slice(*fields).select { |_, value| value.is_a?(String) }
            ask(:consumer, parameters, RubyContext.extract(carrier))
          end
        end

        def drop_push(call) = sample(:producer, call) { DROP }

        private

        def sample(kind, call)
          span = JSON.generate(kind => call)
          # A job that is pushed again has no span.
          return unless (parameters = @process.sampling_parameters(span))

          apply_resource
          @process.apply_sampling(span, Tracing.dump(yield(JSON.parse(parameters))))
        rescue StandardError, NotImplementedError => e
          OpenTelemetry.handle_error(exception: e, message: "The sampler failed, so OTEL_TRACES_SAMPLER decides")
        end

        def apply_resource
          resource = @provider.resource
          return if RubySdk.applied == [@process, resource]

          @process.apply_resource(Tracing.dump(resource.attribute_enumerator.to_h))
          RubySdk.applied = [@process, resource]
        end

        def ask(kind, parameters, parent_context)
          result = @provider.sampler.should_sample?(
            trace_id: [parameters["trace_id"]].pack("H*"), name: parameters["name"], kind:, parent_context:,
            links: parameters["links"].map { |traceparent| link(traceparent) }, attributes: parameters["attributes"]
          )
          { sampled: result.sampled?, tracestate: result.tracestate.to_s, attributes: result.attributes.to_h }
        end

        def link(traceparent)
          context = RubyContext.extract({ "traceparent" => traceparent })
          OpenTelemetry::Trace::Link.new(OpenTelemetry::Trace.current_span(context).context)
        end

        # The crate wrote the span's context into the job before the sampler had spoken.
        def rewrite_carrier(job, result)
          job["traceparent"] = job["traceparent"].sub(/\h\h\z/, result[:sampled] ? "01" : "00")
          result[:tracestate].empty? ? job.delete("tracestate") : job["tracestate"] = result[:tracestate]
        end
      end
    end
  end
end
