# frozen_string_literal: true

require_relative "outcome"
require_relative "successor"

module Sidekiq
  module Oxide
    module Core
      # One attempt at a job, as the features see it. A FetchedExecution or an InlineExecution runs and ends it.
      #
      # The middleware, the patches and the features tell it what they see. It reaches one outcome, which the ack, the
      # features' effects, the metrics and the span all follow.
      class Execution
        # In this form Ruby need not copy a mask each time.
        MASKED = { Object => :never }.compare_by_identity.freeze
        UNMASKED = { Object => :immediate }.compare_by_identity.freeze
        ATTACHING = Mutex.new

        # Fibers and threads that a job starts inherit it, and may outlive the job.
        def self.current = Fiber[:oxide_execution]

        # The same, but nil inside an inline job.
        def self.fetched
          execution = Fiber[:oxide_execution]
          execution unless execution&.inline?
        end

        attr_reader :queue_name, :expected, :outcome, :failure
        # The native process, and the job's place in its middleware chain. Under Sidekiq::Testing there is neither.
        attr_reader :process, :call
        # Known only for a job that uses a feature. For an Active Job, it is the wrapped class.
        attr_reader :job_class
        # The middleware objects that the job passes through, if a feature has told ServerMiddleware.
        attr_accessor :links
        # What the native chain is told of the failure: its class, message and backtrace.
        attr_writer :raised

        # Runs the native chain's first half. Returns the features that the job uses, or nil.
        def start(job_hash, job_class)
          @job_hash = job_hash
          # A plain job pays for no call.
          name = job_hash["wrapped"] || job_hash["display_class"] ? Payload.label(job_hash) : job_hash["class"]
          # This sets `@call`. Ruby can be interrupted between a return and an assignment, which would leak it.
          is_bare = @process&.begin_job(self, job_hash, @queue_name.to_s, name.to_s)
          @features = Features.used_by((job_hash unless is_bare), job_class) or return
          @job_class = job_class
          @features.on_start(self)
          @features
        end

        def started? = !@job_hash.nil?

        def active_job?(id) = !id.nil? && !@job_hash.nil? && id == ActiveJobSupport.id(@job_hash)

        # How the attempt ends unless something fails after all. Of two expectations, the first counts.
        def expect(outcome, failure = nil)
          @failure = failure if failure
          @expected = outcome if @expected.nil?
        end

        # Whatever was expected, Sidekiq's retry code now decides.
        def note_failure(error)
          @expected = nil
          @failure = error
        end

        # Nobody can cancel an inline job, which has no place in Redis.
        def cancelled? = !inline? && Features.ask(:cancelled?, self)

        # This wins over what was expected before, and over any failure.
        def expect_cancellation
          @failure = nil
          @expected = :cancelled
        end

        # The Part of this class, if the attempt has one.
        def part(kind) = @parts&.find { _1.instance_of?(kind) }

        # The same, but it is made if need be. Any thread may call this.
        def attach(kind)
          part(kind) || ATTACHING.synchronize { part(kind) || (@parts = [*@parts, kind.new(self)]).last }
        end

        # Adds to what the crate's journal is told of the attempt.
        def remark(**fields) = (@remarks ||= {}).update(fields)

        def successor = @successor ||= attach(Successor)

        # When the job goes on, as its successor or as the retry among these effects. Nil if it does not.
        def next_run(effects = nil) = @successor&.at || effects&.assoc(:retry)&.at(1)

        # Returns the effects, with those that the job's features add.
        def tell_features(features, outcome, effects)
          own = features&.effects_of(job_hash, outcome, next_run(effects))
          (outcome == :succeeded ? features : Features.all)&.on_outcome(self, outcome)
          @parts&.each { _1.on_settle(outcome) }
          own && effects ? effects + own : own || effects
        end

        # The attempt whose ack is still to come, and so can depend on what this one does.
        def fetched_execution = outermost&.then { _1 unless _1.outcome }
      end
    end
  end
end
