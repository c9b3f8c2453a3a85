# frozen_string_literal: true

require_relative "../core/part"

module Sidekiq
  module Oxide
    module Tracing
      # The span of one attempt, which the crate has. Ruby's API reaches it through a Span.
      class JobSpan < Core::Part
        # The W3C fields of the job that is running here, if it is traced.
        def self.carrier_of(execution) = execution&.part(self)&.carrier

        def open? = @execution.outcome.nil?

        def carrier = (@execution.process.trace_context(@execution.call) if open?)

        def annotate(change) = (@execution.process.annotate(@execution.call, change) if open?)

        def on_settle(outcome)
          failure = @execution.failure
          return if failure.nil? || outcome == :succeeded

          # The caller of an inline job gets the real error, and the span must not.
          failure = Encryption.sealed(@execution.job_hash, failure) if @execution.inline?
          @execution.raised = Tracing.describe(failure)
        end
      end
    end
  end
end
