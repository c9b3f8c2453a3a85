# frozen_string_literal: true

require_relative "stoppable"
require_relative "../core/part"
require_relative "../plugins/removed_jobs"

module Sidekiq
  module Oxide
    module Running
      # Stops one attempt at a job that is cancelled, or past its `max_runtime`.
      #
      # The watchdog's thread calls `ask`, and later `interrupt`, which raises at most once. The job counts as cut short
      # if it saw the request or was interrupted. One that returns with neither has done its work, and succeeds.
      class Stop < Core::Part
        # Held from the look at the performing thread until the raise. Only a job that was asked to stop ever takes it.
        INTERRUPT_LOCK = Mutex.new

        # For the job's own code. An inline job is stopped with the job that runs it.
        def self.requested?(execution) = (fetched = execution&.outermost) ? fetched.attach(self).requested? : false

        # Nil, :cancelled or :timed_out.
        attr_reader :reason
        attr_writer :max_runtime

        def initialize(execution)
          super
          @watchdog = execution.server.part(Watchdog).native
          execution.stop = self
        end

        # The job's name in the crate's watchdog.
        def token = @execution.token || @adopted_token

        # For a job that a plugin's fetcher took, of which the crate would not know.
        def adopt
          Thread.handle_interrupt(Core::Execution::MASKED) do
            @adopted_token = @watchdog.adopt(@execution.queue_name.to_s, @execution.job.to_s)
          end
        end

        def before_perform = (@watchdog.start_clock(token, @max_runtime) if @max_runtime)

        def after_perform = (@watchdog.stop_clock(token) if @max_runtime)

        def on_enter = (raise Interruption if @reason && requested?)

        # The watchdog may have seen the thread inside `perform` just before it left. After the lock, its raise has
        # been made or never will be. One that still waits, as under a middleware's mask, must not reach anything else.
        def on_leave
          Thread.handle_interrupt(Interruption => :immediate) { INTERRUPT_LOCK.synchronize { Thread.pass } } if @reason
        rescue Interruption
          @cut_short = @cut_short_by_choice
        end

        # A retry beside a successor would be a second copy of the job. Nothing undoes a cancellation.
        def on_return(is_innermost)
          raise_error if @cut_short && (cancelled? || (is_innermost && !@execution.next_run))
        end

        def on_interruption(cause) = (raise_error(cause) if @cut_short)

        # For the job itself, which is taken to act on the answer.
        def requested?
          @cooperates = true
          return false unless @reason

          @cut_short = true if @execution.performing_thread
          true
        end

        # Stops the job here, if it must stop.
        def checkpoint
          @past_checkpoint = true
          @cut_short_by_choice = @cut_short
          raise Interruption if requested?
        end

        def past_checkpoint? = @past_checkpoint == true

        # Whether the job had seen the request, or swallowed an interruption, before it was stopped.
        def cut_short_by_choice? = @cut_short_by_choice == true

        def cooperates? = @cooperates || @execution.instance.is_a?(Job::Iterable)

        def interrupted? = !@interruption.nil?

        # The crate knows before the watchdog's thread has had its turn. A job that simply succeeds never asks this.
        def cancelled?
          ask(:cancelled) if @reason != :cancelled && token && @watchdog.cancelled?(token)
          @reason == :cancelled
        end

        def ask(reason)
          @reason = reason unless @reason == :cancelled
          # The job's own thread may clear the variable at any moment.
          instance = @execution.instance
          instance.extend(Stoppable::Iteration) if instance.is_a?(Job::Iterable)
        end

        # Yields just before it raises, if it does.
        def interrupt
          INTERRUPT_LOCK.synchronize do
            thread = @execution.performing_thread
            next if thread.nil? || @interruption

            yield
            @cut_short_by_choice = @cut_short
            @cut_short = true
            thread.raise(@interruption = Interruption.new(description))
          end
        end

        # A cancelled job has raised, whatever it was. Sidekiq's retry code must not see that.
        def note_cancellation(error)
          @execution.expect_cancellation
          cause = " (#{error.class})" unless error in Interruption | Job::Interrupted
          Core::Report.info("the job was cancelled, and has stopped#{cause}")
          # Before the ack, so that a crash leaves the job to be recovered, and the gems to be told then.
          Plugins::RemovedJobs.settle(@execution.job_hash)
          @other_gems_know = true
          Core::Report.guarding_handlers { finish_iteration(@execution.instance) }
        end

        def on_settle(_outcome) = (@watchdog.forget(@adopted_token) if @adopted_token)

        def after_settlement
          return if @execution.outcome != :cancelled || @other_gems_know

          Plugins::RemovedJobs.settle_payloads([@execution.job])
        end

        private

        def raise_error(cause = nil)
          error = (cancelled? ? Interruption : MaxRuntimeExceeded).new(description)
          error.set_backtrace(cause&.backtrace || @interruption&.backtrace || caller)
          raise error, cause: nil
        end

        def description
          cancelled? ? "the job was cancelled" : "the job ran for longer than its max_runtime of #{@max_runtime} s"
        end

        # What Sidekiq does for an iterable job's own `cancel!`, whose hook came with Sidekiq 8.
        def finish_iteration(instance)
          return unless instance.is_a?(Job::Iterable)

          instance.on_cancel if instance.respond_to?(:on_cancel)
          Sidekiq.redis { |redis| redis.unlink(instance.iteration_key) }
        end
      end
    end
  end
end
