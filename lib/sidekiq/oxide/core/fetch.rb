# frozen_string_literal: true

require "sidekiq/fetch"

module Sidekiq
  module Oxide
    module Core
      # Sidekiq's `fetch_class`: hands one capsule's threads the jobs that the crate has fetched.
      class Fetch
        OPENING_BRACE = "{".ord

        # The capsule's place among the native fetcher's.
        attr_reader :position

        def initialize(capsule)
          @capsule = capsule
        end

        def settings
          { name: @capsule.name.to_s, queues: @capsule.queues.map(&:to_s), strict: @capsule.mode == :strict,
            concurrency: @capsule.concurrency }
        end

        def attach(fetcher, position)
          @fetcher = fetcher
          @position = position
          @queue_names = fetcher.queue_names.each(&:freeze)
        end

        # Returns the thread's Execution with a job in it, or nil.
        def retrieve_work
          execution = Execution.fetched
          return stock.retrieve_work unless @fetcher && execution && !execution.taken?

          queue, payload, strikes, verdict = @fetcher.take(@position, execution)
          return idle unless queue

          execution.assign(payload, @queue_names[queue], strikes)
          verdict || payload.getbyte(0) != OPENING_BRACE ? admit(execution, verdict) : execution
        end

        # Sidekiq calls this at the shutdown deadline, before it interrupts the jobs. Each goes back only when its
        # thread has stopped, or else as the process ends, so that no peer starts a job that still runs here.
        def bulk_requeue(units)
          executions, others = units.partition { |unit| unit.is_a?(FetchedExecution) }
          stock.bulk_requeue(others) if others.any?
          executions.each { _1.past_deadline = true }
          # Stock's words, which people search their logs for.
          @capsule.logger.info("Pushed #{executions.size} jobs back to Redis") if executions.any?
        end

        private

        # For a plugin that has wrapped this class in its own, and so owns the setting, and for code that fetches by
        # hand. Both get what they would have without us.
        def stock = @stock ||= BasicFetch.new(@capsule)

        # A job's forked child can fall back into the processor's loop, where it gets no work and must not spin.
        def idle
          sleep BasicFetch::TIMEOUT if @fetcher.inherited?
          nil
        end

        # The verdicts are those of `src/core/admission/`.
        def admit(execution, verdict)
          return if verdict && Features.ask(:on_verdict, execution, verdict)

          execution.last_attempt = true if verdict == :last_attempt
          burial = burial_for(execution, verdict) or return execution
          execution.bury(burial)
          nil
        end

        def burial_for(execution, verdict)
          burial = Burial.new(execution.job, execution.queue_name)
          case verdict
          when :pill then burial.pill(execution.recoveries)
          when :unreadable then burial.unreadable
          else burial.bad_payload("it is JSON but not an object") if json_but_no_object?(execution.job)
          end
        end

        def json_but_no_object?(payload)
          payload.getbyte(0) != OPENING_BRACE && !Sidekiq.load_json(payload).is_a?(Hash)
        rescue StandardError
          false
        end
      end
    end
  end
end
