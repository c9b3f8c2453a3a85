# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Tracing
      # What Ruby adds to the span that the crate makes for a push.
      class PushSpan
        def initialize(job)
          @job = job
          @execution = Core::Execution.current
        end

        def parent = Tracing.ambient(@execution)

        def sample(process, call) = Tracing.sample_push(process, call, @job, @execution)

        def describe(error) = Tracing.describe(Encryption.sealed(@job, error))
      end
    end
  end
end
