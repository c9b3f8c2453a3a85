# frozen_string_literal: true

require "sidekiq/job_retry"

module Sidekiq
  module Oxide
    module Core
      module Patches
        # Extends the list of death handlers, so that handlers which the app adds later are covered too.
        # For a job that is discarded, the first of them is the only sign that Sidekiq's retry code has decided.
        module DeathHandlerList
          RETRY_CODE = Object.const_source_location("Sidekiq::JobRetry").first

          # Sidekiq's API calls the handlers too, as when one job kills another. That says nothing of the running job.
          def each(&block)
            execution = Execution.fetched
            return super unless execution&.failure && block&.source_location&.first == RETRY_CODE

            super { |handler| yield ->(job, error) { call_once_settled(execution, handler, job, error) } }
          end

          private

          def call_once_settled(execution, handler, job, error)
            # A plugin may use the retry code inside a job, for another job.
            return handler.call(job, error) unless error.equal?(execution.failure)

            execution.finish(:discarded)
            # Past the shutdown deadline the job goes back to its queue, and has not died as Sidekiq thinks.
            return if execution.outcome == :returned || execution.buried?

            execution.once_settled { DeathHandlers.call(handler, job, error, Sidekiq.default_configuration) }
          end
        end
      end
    end
  end
end
