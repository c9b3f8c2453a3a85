# frozen_string_literal: true

require_relative "conclusion"
require_relative "execution"

module Sidekiq
  module Oxide
    module Core
      # An attempt that one of Sidekiq's processors runs. The crate settles it: the ack, any retry or dead entry and the
      # features' effects are one write.
      #
      # It is also the unit of work that our fetch gives Sidekiq, which calls `job`, `queue_name`, `acknowledge` and
      # `requeue`. A job is taken by the fetch, dispatched to Sidekiq's retry code once it is parsed, and started when
      # it reaches the middleware.
      class FetchedExecution < Execution
        # The payload, under the name that Sidekiq gives it in a unit of work.
        attr_reader :job
        # The job's name in the working set. It is nil for a job that a plugin's fetcher took.
        attr_reader :token
        attr_reader :server, :recoveries, :dispatched
        # Whether the next strike would bury the job, and whether it was running at the shutdown deadline.
        attr_accessor :last_attempt, :past_deadline
        # The job's object once `perform` has been called, and the thread that may be interrupted inside it.
        attr_reader :instance, :performing_thread
        # The Part that may cut `perform` short. Another thread can set it at any moment.
        attr_accessor :stop
        # An error that the job's framework has been told is handled, and that is raised once `perform` has returned.
        attr_accessor :late_error

        def initialize(server) # rubocop:disable Lint/MissingSuper -- Execution has none, and each job would pay for the call.
          @server = server
          @process = server.process
          # The binding sets the first two. With one order of variables for all, Ruby finds each at once.
          @token = @call = @job = @queue_name = @job_hash = @outcome = @expected = @mark = @remarks = nil
          @recoveries = 0
          @dispatched = false
        end

        def inline? = false

        def outermost = self

        # Wraps one fetch and the job that it yields. However the block ends, the job has an outcome afterwards.
        def run(&)
          Thread.handle_interrupt(MASKED) do
            Fiber[:oxide_execution] = self
            Thread.handle_interrupt(UNMASKED, &)
          ensure
            @parts&.each(&:before_conclusion)
            conclude unless @outcome
          end
        ensure
          @parts&.each(&:after_settlement)
          # An execution that has waited for its job is old to the GC, and would keep a large payload until a major run.
          @job = @job_hash = @instance = nil
        end

        def assign(job, queue_name, recoveries = 0)
          @job = job
          @queue_name = queue_name
          @recoveries = recoveries
        end

        def taken? = !(@token || @job).nil?

        def own_fetch? = !@token.nil?

        # Parsed here only for a job that has not reached the middleware.
        def job_hash = @job_hash || @conclusion&.burial&.job || Burial.parse(@job) || {}

        def awaits_dispatch? = !(@dispatched || @outcome || @expected)

        # False if the job must not start, because another process has recovered it meanwhile.
        def dispatch
          @dispatched = true
          !@last_attempt || @server.fetcher.record_parse(@token) || give_up
        end

        def awaits_start? = @dispatched && !@job_hash && !@outcome

        # Whether it goes back before `perform`, as to wait for a limit. That is no attempt of the job's.
        def only_waited?(outcome) = outcome == :returned && !@instance

        # Wraps the call of the job's `perform`.
        def perform(instance, &)
          @instance = instance
          @stop&.before_perform
          result = stoppable(&)
          @late_error ? raise(@late_error) : result
        ensure
          @stop&.after_perform
        end

        # The only place where the job is interrupted. Once any such block has ended, it no longer is.
        def stoppable
          begin
            @performing_thread = Thread.current
            @stop&.on_enter
            result = yield
            # False after an inner block, whose failure Active Job's handlers have then dealt with.
            is_innermost = !@performing_thread.nil?
          ensure
            @performing_thread = nil
            @stop&.on_leave
          end
          @stop&.on_return(is_innermost)
          result
        rescue Interruption, Job::Interrupted => e
          @stop&.on_interruption(e)
          raise
        end

        # Whether this Active Job is the one that Sidekiq has called, and not one that it runs with `perform_now`.
        def performs_active_job?(id) = Thread.current.equal?(@performing_thread) && active_job?(id)

        # Ends the attempt now, with effects such as `[:retry, score, entry]`. Only the first outcome counts.
        def finish(said, effects = nil)
          Thread.handle_interrupt(MASKED) { conclusion.decide(said, effects) unless @outcome }
        end

        # Puts the job back unstarted, and returns false.
        def give_up(effects = nil)
          finish(:returned, effects)
          false
        end

        # Ends the attempt in the dead set. The handlers are called last, once Redis has the entry.
        def bury(burial) = Thread.handle_interrupt(MASKED) { conclusion.bury(burial) unless @outcome }

        def buried? = !@conclusion&.burial.nil?

        # A handler may be slow or kill the process, so each is called only after this. False if the process has stopped
        # first: the job is then back in its queue, or will be recovered.
        def await_settlement = @server.fetcher.await_settlement(@mark)

        # The same, for a death handler. It is called later if Redis has refused the dead entry.
        def once_settled(&) = (@server.refused_deaths.once_accepted(@token, &) if await_settlement)

        def queue = "queue:#{queue_name}"

        # Sidekiq acknowledges a job that it never dispatched only once it has buried it, for not being JSON.
        def acknowledge = @expected || expect(@dispatched ? :succeeded : :dead)

        def requeue = finish(:returned)

        def inspect = "#<#{self.class} queue=#{queue_name.inspect} job=#{job.inspect}>"

        # Hands the outcome to the crate. Only `conclude` and the Conclusion call it, with interrupts masked.
        def settle(outcome, effects)
          # A job that fails or is cancelled before the middleware is counted, traced and ended like any other.
          start(job_hash, nil) if !@job_hash && (@dispatched || outcome == :cancelled)
          effects = tell_features(@features || (Features.all if @conclusion&.burial), outcome, effects)
          effects = [*effects, [:remarks, JSON.generate(@remarks)]] if @remarks
          @outcome = outcome
          @mark = @server.fetcher.settle(@token, @call, outcome, @raised, effects)
        end

        private

        def conclusion = @conclusion ||= attach(Conclusion)

        def conclude
          # Only the deadline and a successor can change a success, so most jobs need not gather the facts.
          return settle(:succeeded, nil) if @expected == :succeeded && !@past_deadline && !@successor&.at

          conclusion.decide(nil, nil) if @expected || taken?
        ensure
          conclusion.decide(:abandoned, nil) if !@outcome && taken?
        end
      end
    end
  end
end
