# frozen_string_literal: true

require "sidekiq/job_retry"

require_relative "backend"
require_relative "fetched_execution"
require_relative "inline_execution"

module Sidekiq
  module Oxide
    module Core
      # The outermost of the app's server middleware. It is the first place that has both the job's hash and its
      # instance, so the execution starts here: the native links run, and then the steps of the job's features.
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

        # See Execution#links.
        attr_writer :links

        def call(instance, job, queue, &)
          execution = Execution.fetched
          return run(execution, instance, job, &) if execution&.awaits_start? && !inline?(instance)

          execution = InlineExecution.new(Backend.process, job, queue)
          execution.run { run(execution, instance, job, &) }
        end

        private

        # The reloader, or a job's `initialize`, may run another job inline. Only a processor gives its job a context.
        def inline?(instance) = instance.is_a?(Job) && instance._context.nil?

        def run(execution, instance, job, &)
          features = execution.start(job, job["wrapped"] ? JobOptions.class_named(job["wrapped"]) : instance.class)
          return yield unless features

          execution.links = @links
          features.around_middleware(execution, instance, &)
        rescue Exception => e # rubocop:disable Lint/RescueException -- Every failure is noted, and raised on.
          # Sidekiq counts and logs any exception as a failure, even its own JobRetry::Skip, and Rails reports it. So an
          # attempt that a feature has ended in another way returns.
          return if Features.ask(:on_error, execution, e)

          execution.note_failure(e) unless e in Job::Interrupted | JobRetry::Handled
          raise
        end
      end
    end
  end
end
