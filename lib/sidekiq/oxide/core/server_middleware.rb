# frozen_string_literal: true

require "sidekiq/job_retry"

require_relative "../expiry"
require_relative "inline_execution"

module Sidekiq
  module Oxide
    module Core
      # The outermost of the app's server middleware. It is the first place that has both the job's hash and its
      # instance, so the execution starts here: the native links run, and the job's options take effect.
      class ServerMiddleware
        SIDEKIQS_OWN = %w[Sidekiq::Metrics::Middleware Sidekiq::Job::InterruptHandler].freeze

        class << self
          # Goes outside the app's middleware and, unless the app has put some before it, inside Sidekiq's own.
          def install(chain)
            chain.remove(self)
            first = chain.find { |entry| !SIDEKIQS_OWN.include?(entry.klass.name) }
            first ? chain.insert_before(first.klass, self) : chain.add(self)
          end

          # Sidekiq::Testing runs jobs through a chain of its own, which is empty by default.
          def install_for_testing
            Testing.server_middleware.prepend(self) unless Testing.server_middleware.exists?(self)
          end
        end

        # See Limits::Probe.
        attr_writer :links

        def call(instance, job, queue, &)
          execution = Execution.current
          return run(execution, instance, job, &) if execution&.awaits_start? && !inline?(instance)

          execution = InlineExecution.new((Instance.current.process unless Setup.testing?), queue)
          execution.run { run(execution, instance, job, &) }
        end

        private

        # The reloader, or a job's `initialize`, may run another job inline. Only a processor gives its job a context.
        def inline?(instance) = instance.is_a?(Job) && instance._context.nil?

        # An attempt that only waited, or was cancelled, returns. Sidekiq counts and logs any exception as a failure,
        # even its own JobRetry::Skip, and Rails reports it.
        def run(execution, instance, job, &rest)
          return proceed(execution, instance, job, &rest) unless job["encrypt"]

          Encryption::Middleware.new.call(instance, job, execution.queue_name) { proceed(execution, instance, job, &rest) }
        rescue Exception => e # rubocop:disable Lint/RescueException -- Every failure is noted, and raised on.
          return execution.note_cancellation(e) if execution.cancelled? && !e.is_a?(Sidekiq::Shutdown)

          rescheduling = Limiter::Rescheduling.new(execution, e)
          return rescheduling.call if rescheduling.allowed?

          note_error(execution, job, e)
          raise
        end

        def proceed(execution, instance, job, &)
          return unless admit(execution, instance, job)

          execution.tracing? ? Tracing.within(execution, &) : yield
        end

        def note_error(execution, job, error)
          if error.is_a?(Job::Interrupted)
            # Sidekiq pushes this very hash again, and work that has started does not expire.
            Expiry.remove(job)
          elsif !error.is_a?(JobRetry::Handled)
            execution.note_failure(error)
          end
        end

        # False if the attempt has ended, as it has for a job that went back to wait.
        def admit(execution, instance, job)
          if execution.start(job) && !Expiry.resumes_work?(instance, job) && !Unique::Lock.spares?(job)
            execution.expect(:skipped)
            Expiry.skip_perform(instance, job)
            true
          else
            may_start?(execution, instance, job)
          end
        end

        def may_start?(execution, instance, job)
          job_class = JobOptions.class_of(instance, job)
          execution.max_runtime = JobOptions.max_runtime(job_class, job)
          return may_run_now?(execution, job_class, job) unless Limits::RuleRegistry.any?

          execution.with_slots(instance, job_class, @links) { may_run_now?(execution, job_class, job) }
        end

        def may_run_now?(execution, job_class, job)
          return false if job.key?(Unique::Lock::KEY) && !execution.take_turn

          JobOptions.rerun?(job_class, job) || execution.start_once
        end
      end
    end
  end
end
