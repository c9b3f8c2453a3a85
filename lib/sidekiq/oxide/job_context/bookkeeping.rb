# frozen_string_literal: true

module Sidekiq
  module Oxide
    class JobContext
      # The fields that say nothing about a job's work. Any other is taken to be context, since a field that is wrongly
      # counted lets a job run twice, and one that is wrongly left out drops another tenant's job.
      module Bookkeeping
        SIDEKIQ = %w[class wrapped args queue jid bid at created_at enqueued_at tags log_level display_class pool
                     client_class profile profiler_options retry retry_for retry_queue retry_count backtrace dead
                     failed_at retried_at discarded_at error_class error_message error_backtrace].freeze
        OURS = %w[report_after expires_in rerun max_runtime unique_for unique_until context_fields encrypt
                  debounce debounce_max overrated].freeze
        # sidekiq-unique-jobs and job-iteration.
        PLUGINS = %w[lock lock_args lock_digest lock_prefix lock_timeout lock_ttl on_conflict
                     cursor_position times_interrupted total_time].freeze
        ACTIVE_JOB = %w[job_class job_id provider_job_id queue_name priority arguments executions exception_executions
                        enqueued_at scheduled_at continuation resumptions cursor_position times_interrupted
                        total_time].freeze
        # OpenTelemetry and AppSignal, Sentry, New Relic and Honeycomb.
        TRACING = %w[traceparent tracestate baggage b3 __otel_headers trace_propagation_headers sentry_trace
                     sentry_user _sentry newrelic serialized_trace].freeze
        PREFIXES = /\A(oxide_|x-datadog-|x-b3-|x-amzn-trace-|x-instana-|uber-trace-|ot-tracer-|elastic-apm-)/i
        IN_PAYLOAD = (SIDEKIQ + OURS + PLUGINS + TRACING).to_set.freeze
        IN_ACTIVE_JOB = (ACTIVE_JOB + TRACING).to_set.freeze

        class << self
          def payload_without(job) = without(IN_PAYLOAD, job)

          def active_job_without(data) = without(IN_ACTIVE_JOB, data)

          private

          def without(known, hash) = hash.reject { |name, _| known.include?(name.to_s) || PREFIXES.match?(name.to_s) }
        end
      end
    end
  end
end
