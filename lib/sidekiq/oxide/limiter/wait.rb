# frozen_string_literal: true

module Sidekiq
  module Oxide
    class Limiter
      # Takes a refusal from `perform` out through the app's server middleware, once the job is sure to be rescheduled.
      #
      # The job's work is not done, so the middleware must unwind, and roll back what it has opened. But nothing has
      # failed, so, like Sidekiq::Shutdown, this is no StandardError. `rescue OverLimit` still catches it.
      class Wait < Exception # rubocop:disable Lint/InheritException
        # @return [Exception] the {OverLimit}, or one of the `errors` of {Limiter.configure}
        attr_reader :refusal

        def initialize(refusal)
          @refusal = refusal
          super(refusal.message)
        end

        # @return [Limiter, nil]
        def limiter = (refusal.limiter if refusal.is_a?(OverLimit))

        # @return [Float, nil]
        def retry_in = (refusal.retry_in if refusal.is_a?(OverLimit))
      end
    end
  end
end
