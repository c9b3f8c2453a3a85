# frozen_string_literal: true

require_relative "../plugins/removed_jobs"
require_relative "../running/backtrace"
require_relative "../running/stoppable"

module Sidekiq
  module Oxide
    module Core
      # The part of an Execution that stops a job which is cancelled, or past its `max_runtime`.
      #
      # The watchdog's thread calls `ask_to_stop`, and later `interrupt`, which raises at most once. The job counts as
      # cut short if it saw the request or was interrupted. One that returns with neither has done its work, and
      # succeeds.
      module ExecutionStop
        # Held from the look at `@performing_thread` until the raise. Only a job that was asked to stop ever takes it.
        INTERRUPT_LOCK = Mutex.new

        attr_writer :max_runtime

        # The job's name in the core's watchdog.
        def watched_token = @token || @adopted_token

        # For a job that a plugin's fetcher took, of which the core would not know.
        def adopt(job, queue_name)
          assign(job, queue_name)
          Thread.handle_interrupt(Execution::MASKED) { @adopted_token = watchdog.adopt(queue_name.to_s, job.to_s) }
        end

        # Ends a fetched job that was cancelled before it could start.
        def cancel_unstarted = Thread.handle_interrupt(Execution::MASKED) { settle_cancelled }

        # Wraps the call of the job's `perform`.
        def perform(instance, &)
          @instance = instance
          watchdog.start_clock(watched_token, @max_runtime) if @max_runtime
          stoppable(&)
        ensure
          watchdog.stop_clock(watched_token) if @max_runtime
        end

        # The only place where the job is interrupted. Once any such block has ended, it no longer is.
        def stoppable
          begin
            @performing_thread = Thread.current
            raise Interruption if @stop_reason && stop_requested?

            result = yield
            # False after an inner block, whose failure Active Job's handlers have then dealt with.
            is_innermost = !@performing_thread.nil?
          ensure
            @performing_thread = nil
            absorb_late_interruption if @stop_reason
          end
          # A retry beside a successor would be a second copy of the job. Nothing undoes a cancellation.
          @cut_short && (cancelled? || (is_innermost && !successor?)) ? raise_stop_error : result
        rescue Interruption, Job::Interrupted => e
          @cut_short ? raise_stop_error(e) : raise
        end

        # Whether this Active Job is the one that Sidekiq has called, and not one that it runs with `perform_now`.
        def performs_active_job?(id) = Thread.current.equal?(@performing_thread) && active_job?(id)

        # For the job itself, which is taken to act on the answer.
        def stop_requested?
          @cooperates = true
          return false unless @stop_reason

          @cut_short = true if @performing_thread
          true
        end

        # Stops the job here, if it must stop.
        def checkpoint
          @cut_short_by_choice = @cut_short
          raise Interruption if stop_requested?
        end

        # Whether the job had seen the request, or swallowed an interruption, before it was stopped.
        def cut_short_by_choice? = @cut_short_by_choice == true

        def cooperates? = @cooperates || @instance.is_a?(Job::Iterable)

        # The core knows before the watchdog's thread has had its turn. A job that simply succeeds never asks this.
        def cancelled?
          ask_to_stop(:cancelled) if @stop_reason != :cancelled && watched_token && watchdog.cancelled?(watched_token)
          @stop_reason == :cancelled
        end

        # The reason is :cancelled or :timed_out.
        def ask_to_stop(reason)
          @stop_reason = reason unless @stop_reason == :cancelled
          # The job's own thread may clear the variable at any moment.
          instance = @instance
          instance.extend(Running::Stoppable::Iteration) if instance.is_a?(Job::Iterable)
        end

        # Yields just before it raises, if it does.
        def interrupt
          INTERRUPT_LOCK.synchronize do
            thread = @performing_thread
            next if thread.nil? || @interruption

            yield
            @cut_short_by_choice = @cut_short
            @cut_short = true
            thread.raise(@interruption = Interruption.new(stop_description))
          end
        end

        # Middleware may have moved `perform` away from the processor's thread.
        def backtrace(processor_thread) = Running::Backtrace.of(@performing_thread || processor_thread)

        # A cancelled job has raised, whatever it was. Sidekiq's retry code must not see that.
        def note_cancellation(error)
          @expected_outcome = :cancelled
          @failure = nil
          cause = " (#{error.class})" unless error.is_a?(Interruption) || error.is_a?(Job::Interrupted)
          Report.info("the job was cancelled, and has stopped#{cause}")
          # Before the ack, so that a crash leaves the job to be recovered, and the gems to be told then.
          Plugins::RemovedJobs.settle(job_hash)
          @other_gems_know = true
          Report.guarding_handlers { finish_iteration } if @instance.is_a?(Job::Iterable)
        end

        private

        def watchdog = @server.watchdog.native

        # The watchdog may have seen the thread inside `perform` just before it left. After the lock, its raise has
        # either been made or never will be. One that still waits, as under a middleware's mask, must not reach anything
        # else.
        def absorb_late_interruption
          Thread.handle_interrupt(Interruption => :immediate) { INTERRUPT_LOCK.synchronize { Thread.pass } }
        rescue Interruption
          @cut_short = @cut_short_by_choice
        end

        def raise_stop_error(cause = nil)
          error = (cancelled? ? Interruption : MaxRuntimeExceeded).new(stop_description)
          error.set_backtrace(cause&.backtrace || @interruption&.backtrace || caller)
          raise error, cause: nil
        end

        def stop_description
          cancelled? ? "the job was cancelled" : "the job ran for longer than its max_runtime of #{@max_runtime} s"
        end

        # Whether a cancellation overrules this outcome, because the job would otherwise run again.
        def cancellation_overrules?(goes_back, outcome, effects)
          (goes_back || (!effects.nil? && %i[retried continued].include?(outcome))) && cancelled?
        end

        # Only a job that has started is known to have a lock, a batch or waiters.
        def settle_cancelled
          start(job_hash) unless @job_hash
          settle(:cancelled, nil)
        end

        # For a job that was cancelled without `note_cancellation`.
        def tell_other_gems = (Plugins::RemovedJobs.settle_payloads([@job]) unless @other_gems_know)

        # What Sidekiq does for an iterable job's own `cancel!`, whose hook came with Sidekiq 8.
        def finish_iteration
          @instance.on_cancel if @instance.respond_to?(:on_cancel)
          Sidekiq.redis { |redis| redis.unlink(@instance.iteration_key) }
        end
      end
    end
  end
end
