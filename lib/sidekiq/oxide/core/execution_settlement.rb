# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      # The part of an Execution that hands its outcome to the core, with what follows for its lock, waiters and batch.
      module ExecutionSettlement
        private

        def settle(outcome, effects)
          # A job that failed before the middleware is counted and traced too.
          start(job_hash) if awaits_start?
          effects = [*effects, *lock_effects(outcome, effects)] if (@has_lock = locked?)
          effects = [*effects, *JobWaiter::Tracking.notices(job_hash, outcome)] if tells_waiters?
          effects = [*effects, *Batch::Membership.progress(job_hash, outcome, successor?)] if batch_member
          raised = Tracing.describe(@failure) if @failure && outcome != :succeeded && tracing?
          @outcome = outcome
          send_settlement(raised, effects)
        end

        def tells_waiters? = (@burial || @job_hash&.key?(JobWaiter::Tracking::KEY)) && !successor?

        def send_settlement(raised, effects)
          watchdog.forget(@adopted_token) if @adopted_token
          @mark = fetcher.settle(@token, @call, @outcome, raised, effects)
        end
      end
    end
  end
end
