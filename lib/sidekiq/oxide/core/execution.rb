# frozen_string_literal: true

require_relative "execution_lock"
require_relative "execution_settlement"
require_relative "execution_slots"
require_relative "execution_start"
require_relative "execution_stop"
require_relative "successor"
require_relative "../reliable_push/execution_pushes"

module Sidekiq
  module Oxide
    module Core
      # One attempt at a job, and the only owner of how it ends.
      #
      # The middleware, the patches and the plugins tell it what they see. It reaches one outcome, which the core
      # settles: the ack, the retry or dead entry and what waiters and batches are told are one write, and the metrics
      # and the span follow the same word. The outcomes are those of `src/outcome.rs`. The first of these rules that
      # applies decides:
      #
      #   It was cancelled, and would run again                               cancelled; see ExecutionStop
      #   It has rerun: false, had started, and would go back to its queue    dead; but see Successor
      #   It was interrupted for its max_runtime, yet ran until the deadline  abandoned
      #   It was running at the shutdown deadline                             returned
      #   It would be discarded because it cannot be decrypted                dead
      #   Someone called `finish` or `bury`, as for a retry                   as they said
      #   Someone called `expect`, and nothing failed afterwards              as they said; but see Successor
      #   It was never dispatched, and the process is quiet                   returned
      #   Its thread was killed, or it was on its last attempt                dead
      #   Otherwise                                                           abandoned
      #
      # It is also the unit of work that our fetch gives Sidekiq, which calls `job`, `queue_name`, `acknowledge`
      # and `requeue`.
      class Execution
        include ExecutionStart
        include ExecutionSlots
        include ExecutionLock
        include ExecutionStop
        include ReliablePush::ExecutionPushes
        include ExecutionSettlement
        include Successor

        # In this form Ruby need not copy a mask each time.
        MASKED = { Object => :never }.compare_by_identity.freeze
        UNMASKED = { Object => :immediate }.compare_by_identity.freeze

        # Fibers and threads that a job starts inherit it, and may outlive the job.
        def self.current = Fiber[:oxide_execution]

        # The payload, under the name that Sidekiq gives it in a unit of work.
        attr_reader :job
        attr_reader :queue_name, :recoveries, :outcome, :failure
        # The job's object, once `perform` has been called.
        attr_reader :instance
        # A Limiter::Wait that Active Job has been told is handled, and that is raised once it has returned.
        attr_accessor :wait

        def initialize(server)
          @server = server
          # The core sets these two: the job's name in the working set, and its place in the native middleware chain.
          @token = @call = nil
          @job = @queue_name = @job_hash = @outcome = @expected_outcome = @mark = @has_lock = @wait = nil
          @recoveries = 0
          @dispatched = false
        end

        # Wraps one fetch and the job that it yields. However the block ends, the job has an outcome afterwards.
        def run(&)
          Thread.handle_interrupt(MASKED) do
            Fiber[:oxide_execution] = self
            Thread.handle_interrupt(UNMASKED, &)
          ensure
            await_kept_pushes if @kept_pushes
            conclude unless @outcome
          end
        ensure
          # The thread's next job may push a twin of this one.
          await_settlement if @has_lock
          once_settled { @burial.call_handlers(@server.config) } if @burial
          tell_other_gems if @outcome == :cancelled
          # An execution that has waited for its job is old to the GC, and would keep a large payload until a major run.
          @job = @job_hash = @instance = nil
        end

        # How the attempt ends unless something fails after all. Of two expectations, the first counts.
        def expect(outcome, failure = nil)
          @failure = failure if failure
          @expected_outcome = outcome if @expected_outcome.nil?
        end

        # Whatever was expected, Sidekiq's retry code now decides.
        def note_failure(error)
          @expected_outcome = nil
          @failure = error
        end

        # A job that catches Sidekiq::Shutdown seems to return, though it was cut short. So, as on stock, whatever is
        # running at the shutdown deadline goes back, however it then ends.
        def past_deadline! = @past_deadline = true

        # Ends the attempt now, with effects such as `[:retry, score, entry]`. Only the first outcome counts.
        def finish(outcome, effects = nil)
          Thread.handle_interrupt(MASKED) { settle_unless_overruled(outcome, effects) unless @outcome }
        end

        # Ends the attempt in the dead set. The handlers are called last, once Redis has the entry.
        def bury(burial)
          Thread.handle_interrupt(MASKED) { settle_burial(burial) unless @outcome }
        end

        def buried? = !@burial.nil?

        # A handler may be slow or kill the process, so each is called only after this. False if the process has stopped
        # first: the job is then back in its queue, or will be recovered.
        def await_settlement = fetcher.await_settlement(@mark)

        # The same, for a death handler. It is called later if Redis has refused the dead entry.
        def once_settled(&) = (@server.refused_deaths.once_accepted(@token, &) if await_settlement)

        def queue = "queue:#{queue_name}"

        # Sidekiq acknowledges a job that it never dispatched only once it has buried it, for not being JSON.
        def acknowledge = expect(@dispatched ? :succeeded : :dead)

        def requeue = finish(:returned)

        def batch_member = (@job_hash || @burial&.job)&.[](Batch::Membership::KEY)&.to_s

        def inspect = "#<#{self.class} queue=#{queue_name.inspect} job=#{job.inspect}>"

        private

        def process = @server.process

        def fetcher = @server.fetcher

        def conclude
          return settle_unless_overruled(outcome_beside_successor(@expected_outcome), nil) if @expected_outcome
          return unless taken?
          return settle_unless_overruled(:returned, nil) if @past_deadline || (!@dispatched && @server.quiet?)

          burial = burial_of_unbooked if own_fetch? && @job
          settle_burial(burial) if burial
        ensure
          settle_unless_overruled(:abandoned, nil) if !@outcome && taken?
        end

        def burial_of_unbooked
          # Ruby also kills every thread as the process exits, after the main one has ended.
          killed = @dispatched && Thread.current.status == "aborting" && Thread.main.alive?
          return Burial.new(@job, @queue_name).thread_killed if killed

          Burial.new(@job, @queue_name).abandoned(@recoveries + 1, @failure) if @last_attempt
        end

        def settle_unless_overruled(outcome, effects)
          goes_back = @past_deadline || outcome == :returned || outcome == :abandoned
          return settle_cancelled if cancellation_overrules?(goes_back, outcome, effects)
          return settle_interrupted if goes_back && @started_once
          return settle(@interruption ? :abandoned : :returned, nil) if @past_deadline
          return settle(outcome, effects) unless outcome == :discarded && undecryptable?

          settle(:dead, Burial.new(@job, @queue_name).undecryptable(@failure).effects)
        end

        # An inline job has no payload to keep, and its caller gets the error.
        def undecryptable? = @failure.is_a?(DecryptionError) && !@job.nil?

        # A successor that is already in Redis goes on with the job, so a dead entry would be a second copy.
        def settle_interrupted
          successor? ? settle(:continued, nil) : settle_burial(Burial.new(@job, @queue_name).interrupted)
        end

        def settle_burial(burial)
          @burial = burial
          @failure = burial.error
          settle(burial.kept? ? :dead : :discarded, burial.effects)
        end
      end
    end
  end
end
