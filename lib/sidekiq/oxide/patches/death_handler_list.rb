# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Patches
      # Extends the list of death handlers, so that handlers which the app adds later are covered too.
      # For a job that is discarded, the first of them is the only sign that Sidekiq's retry code has decided.
      module DeathHandlerList
        def each
          execution = Execution.current
          return super unless block_given? && execution&.failure

          super { |handler| yield ->(job, error) { call_once_settled(execution, handler, job, error) } }
        end

        private

        def call_once_settled(execution, handler, job, error)
          # Sidekiq's API also calls the handlers, when a job kills another.
          return handler.call(job, error) unless error.equal?(execution.failure)

          execution.finish(:discarded)
          # Past the shutdown deadline the job goes back to its queue, and has not died as Sidekiq thinks.
          return if !execution.await_settlement || execution.outcome == :returned || execution.buried?

          DeathHandlers.call(handler, job, error, Sidekiq.default_configuration)
        end
      end
    end
  end
end
