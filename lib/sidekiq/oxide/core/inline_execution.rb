# frozen_string_literal: true

require_relative "execution"
require_relative "../limits/test_keys"
require_relative "transactions"

module Sidekiq
  module Oxide
    module Core
      # An attempt that no processor runs: `perform_inline` in a worker, or a job under Sidekiq::Testing.
      # Nothing is fetched, so nothing is settled in Redis, and a job that raises is not retried.
      class InlineExecution < Core::Execution
        # The database transactions that were open when a test started the job.
        attr_reader :callers_transactions

        # There is no native process under Sidekiq::Testing.
        def initialize(process, queue_name)
          super(nil)
          @process = process
          @queue_name = queue_name
          @dispatched = true
          @callers_transactions = process ? [] : Transactions.open
        end

        # The job keeps its caller's interrupt mask, with which an app may be shielding it from Sidekiq::Shutdown.
        def run
          @outer = Execution.current
          Fiber[:oxide_execution] = self
          yield.tap { expect(:succeeded) }
        rescue Exception => e # rubocop:disable Lint/RescueException -- Every outcome is recorded, and raised on.
          finish(e.is_a?(Sidekiq::Shutdown) ? :returned : :discarded)
          raise
        ensure
          Thread.handle_interrupt(MASKED) { conclude unless @outcome }
          Fiber[:oxide_execution] = @outer
          # Last, since under `inline!` the batch's callbacks run in this call.
          Batch::Store.current.note_progress(@progress) if @progress&.any?
        end

        def taken? = true

        # The caller gets the real error, and the span must not.
        def note_failure(error) = super(@job_hash ? Encryption.sealed(@job_hash, error) : error)

        def start(job_hash)
          return super if process

          @job_hash = job_hash
          Native.expired?(job_hash, Time.now.to_f)
        end

        def tracing? = process&.tracing?

        # Nothing waits for a limit here.
        def with_slots(instance, job_class, _links)
          Limits::TestKeys.run_before_perform(instance, job_class, @job_hash) if Setup.testing?
          yield
        end

        def take_turn = true

        # In a worker, this job is a part of the one that runs it. Under `inline!` it stands for one in another process.
        def carried_lock
          return if @outcome

          Setup.testing? ? @job_hash&.[](Unique::Lock::KEY)&.to_s : @outer&.carried_lock
        end

        # It is stopped with the job that runs it.
        def stop_requested? = @outer&.stop_requested? || false

        def fetched_execution = @outer&.fetched_execution

        # This job and those that it runs inside, where they still have their locks.
        def jobs_with_locks
          outer = @outer.is_a?(InlineExecution) ? @outer.jobs_with_locks : []
          @outcome || !@job_hash || Unique::Lock.until_start?(@job_hash) ? outer : [@job_hash, *outer]
        end

        private

        attr_reader :process

        def locked? = false

        def send_settlement(raised, effects)
          process.end_job(@call, @outcome, raised) if @call
          notices, progress = effects.to_a.partition { |kind, *| kind == :notice }
          notices.each { |_kind, key, entry| JobWaiter.notify(key, entry) }
          @progress = progress.map { _1.drop(1) }
        end
      end
    end
  end
end
