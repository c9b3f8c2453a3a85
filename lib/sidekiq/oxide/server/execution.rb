# frozen_string_literal: true

require_relative "successor"

module Sidekiq
  module Oxide
    # One attempt at a job, and the only owner of how it ends.
    #
    # The middleware, the patches and the plugins tell it what they see. It turns that into one outcome, which the core
    # settles: the ack, the retry or dead entry and the waiters' notices are one write, and the metrics and the span
    # follow the same word. The outcomes are those of `src/outcome.rs`: succeeded, skipped, continued, retried, dead,
    # discarded, returned and abandoned.
    #
    # It is also the unit of work that our fetch gives Sidekiq, which calls `job`, `queue_name`, `acknowledge` and `requeue`.
    class Execution
      include Successor

      MASKED = { Object => :never }.freeze
      UNMASKED = { Object => :immediate }.freeze

      # Fibers and threads that a job starts inherit it, and may outlive the job.
      def self.current = Fiber[:oxide_execution]

      # The payload, under the name that Sidekiq gives it in a unit of work.
      attr_reader :job
      attr_reader :queue_name, :recoveries, :outcome, :failure

      def initialize(server)
        @server = server
        # The core sets these two.
        @token = @call = nil
        @job = @queue_name = @job_hash = @outcome = @expected_outcome = @failure = @burial = nil
        @recoveries = 0
        @dispatched = @past_deadline = @last_attempt = @started_once = false
      end

      # Wraps one fetch and the job that it yields. However the block ends, the job has an outcome afterwards.
      def run(&)
        Thread.handle_interrupt(MASKED) do
          Fiber[:oxide_execution] = self
          Thread.handle_interrupt(UNMASKED, &)
        ensure
          conclude unless @outcome
        end
      ensure
        call_burial_handlers if @burial
      end

      def taken? = !(@token || @job).nil?

      def assign(job, queue_name, recoveries = 0)
        @job = job
        @queue_name = queue_name
        @recoveries = recoveries
      end

      # The next strike would bury the job.
      def last_attempt! = @last_attempt = true

      # Sidekiq has parsed the payload, and hands it to its retry code.
      def dispatch
        @dispatched = true
        fetcher.record_parse(@token) if @last_attempt
      end

      def awaits_dispatch? = !@dispatched

      def awaits_start? = @dispatched && !@job_hash

      # The job has reached the middleware. Returns whether it has expired.
      def start(job_hash)
        @job_hash = job_hash
        expired = process.begin_job(self, job_hash, @queue_name.to_s, (job_hash["wrapped"] || job_hash["class"]).to_s)
        Tracing.sample_job(process, @call, job_hash) if tracing?
        expired
      end

      # For `rerun: false`. False if the job must not start, because another process has recovered it meanwhile.
      def start_once
        return true unless @token
        return @started_once = true if fetcher.record_only_start(@token)

        finish(:returned)
        false
      end

      # How the attempt ends, unless something fails after all. The first word counts.
      def expect(outcome, failure = nil)
        @failure = failure if failure
        @expected_outcome ||= outcome
      end

      # Whatever was expected, Sidekiq's retry code now decides.
      def note_failure(error)
        @expected_outcome = nil
        @failure = error
      end

      # A job that catches Sidekiq::Shutdown seems to return, though it was cut short. So, as on stock, whatever is
      # running at the shutdown deadline goes back, however it then ends.
      def past_deadline! = @past_deadline = true

      def queue = "queue:#{queue_name}"

      # Sidekiq acknowledges a job that it never dispatched only once it has buried it, for not being JSON.
      def acknowledge = expect(@dispatched ? :succeeded : :dead)

      def requeue = finish(:returned)

      # Ends the attempt now, with effects such as `[:retry, score, entry]`. Only the first outcome counts.
      def finish(outcome, effects = nil)
        Thread.handle_interrupt(MASKED) { book(outcome, effects) unless @outcome }
      end

      # Ends the attempt in the dead set. The handlers are called last, once Redis has the entry.
      def bury(burial)
        Thread.handle_interrupt(MASKED) { book_burial(burial) unless @outcome }
      end

      def buried? = !@burial.nil?

      # A handler may be slow or kill the process, so each is called only after this. False if the process has stopped
      # first: the job is then back in its queue, or will be recovered.
      def await_settlement = fetcher.await_settlement(@mark)

      def own_fetch? = !@token.nil?

      # Parsed here only for a job that failed before it reached the middleware.
      def job_hash = @job_hash || @burial&.job || Burial.parse(@job) || {}

      def open? = !@call.nil? && @outcome.nil?

      def tracing? = @server.tracing?

      def trace_context = (process.trace_context(@call) if open?)

      def annotate(change) = (process.annotate(@call, change) if open?)

      def inspect = "#<#{self.class} queue=#{queue_name.inspect} job=#{job.inspect}>"

      private

      def process = @server.process

      def fetcher = @server.fetcher

      def conclude
        return unless taken?
        return book(expected_outcome) if @expected_outcome

        conclude_unbooked
      ensure
        book(:abandoned) if !@outcome && taken?
      end

      def conclude_unbooked
        return book(:returned) if @past_deadline || (!@dispatched && @server.quiet?)
        return unless own_fetch? && @job

        # Ruby also kills every thread as the process exits, after the main one has ended.
        killed = Thread.current.status == "aborting" && Thread.main.alive?
        return book_burial(Burial.new(@job, @queue_name).thread_killed) if killed && @dispatched

        book_burial(Burial.new(@job, @queue_name).abandoned(@recoveries + 1, @failure)) if @last_attempt
      end

      def book(outcome, effects = nil)
        outcome = :returned if @past_deadline
        return settle(outcome, effects) unless outcome == :returned || outcome == :abandoned # rubocop:disable Style/MultipleComparison

        @started_once ? book_burial(Burial.new(@job, @queue_name).interrupted) : settle(outcome, (effects unless @past_deadline))
      end

      def book_burial(burial)
        @burial = burial
        @failure = burial.error
        settle(burial.kept? ? :dead : :discarded, burial.effects)
      end

      def settle(outcome, effects)
        start(job_hash) if awaits_start?
        notices = Tracking.notices(job_hash, outcome) if notifies_waiters?
        raised = Tracing.describe(@failure) if @failure && outcome != :succeeded && tracing?
        @outcome = outcome
        send_settlement(raised, notices ? [*effects, *notices] : effects)
      end

      def notifies_waiters? = (@burial || @job_hash&.key?(Tracking::KEY)) && !successor?

      def send_settlement(raised, effects)
        @mark = fetcher.settle(@token, @call, @outcome, raised, effects)
      end

      def call_burial_handlers
        @burial.call_handlers(@server.config) if await_settlement
      end
    end
    private_constant :Execution
  end
end
