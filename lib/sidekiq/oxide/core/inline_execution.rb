# frozen_string_literal: true

require_relative "execution"
require_relative "transactions"

module Sidekiq
  module Oxide
    module Core
      # An attempt that no processor runs: `perform_inline` in a worker, or a job under Sidekiq::Testing.
      # Nothing is fetched, so nothing is settled in Redis, and a job that raises is not retried.
      class InlineExecution < Execution
        attr_reader :job_hash
        # The execution inside which this one runs, if any.
        attr_reader :outer
        # The database transactions that were open when a test started the job.
        attr_reader :callers_transactions

        def initialize(process, job_hash, queue_name)
          super()
          @process = process
          @job_hash = job_hash
          @queue_name = queue_name
          @outer = Execution.current
          @callers_transactions = process ? [] : Transactions.open
        end

        def inline? = true

        def outermost = @outer&.outermost

        def own_fetch? = false

        def only_waited?(_outcome) = false

        def recoveries = 0

        # The job keeps its caller's interrupt mask, with which an app may be shielding it from Sidekiq::Shutdown.
        def run
          Fiber[:oxide_execution] = self
          yield.tap { expect(:succeeded) }
        rescue Exception => e # rubocop:disable Lint/RescueException -- Every outcome is recorded, and raised on.
          @failure ||= e
          said = e.is_a?(Sidekiq::Shutdown) ? :returned : :discarded
          raise
        ensure
          Thread.handle_interrupt(MASKED) { settle(said || unsaid_outcome) }
          Fiber[:oxide_execution] = @outer
          @parts&.each(&:after_settlement)
          # Last, since under `inline!` the jobs that this pushes run at once.
          Features.end_without_ack(@job_hash, @outcome, next_run) if @features
        end

        private

        def unsaid_outcome = Outcome.of(Outcome::Facts.new(expected: @expected, successor: @successor&.state))

        def settle(outcome)
          @features&.on_outcome(self, outcome)
          @parts&.each { _1.on_settle(outcome) }
          @outcome = outcome
          @process.end_job(@call, outcome, @raised) if @call
        end
      end
    end
  end
end
