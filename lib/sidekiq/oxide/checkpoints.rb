# frozen_string_literal: true

require_relative "checkpoints/active_job_progress"
require_relative "checkpoints/pace"

module Sidekiq
  module Oxide
    # Saves a running job's progress in Redis, so that it goes on from there after a crash.
    #
    # Rails' continuations and the job-iteration gem keep theirs in the job, and save it only by pushing the job again.
    # An iterable job saves its own, but only every five seconds.
    #
    # At an Active Job's checkpoint, the other features get the step `on_checkpoint(execution)` after the save.
    module Checkpoints
      # For Rails' continuations.
      module Continuation
        # Rails has no checkpoint after a step, only one before the next.
        def step(...) = super.tap { Checkpoints.of_active_job(self, ends_step: true) }

        def checkpoint!
          Checkpoints.of_active_job(self)
          super
        end
      end

      # For every Active Job. job-iteration asks its superclass after each iteration, once it has moved the cursor.
      module Iteration
        private

        def job_should_exit?
          Checkpoints.of_active_job(self)
          defined?(super) && super
        end
      end

      # For one iterable job. Sidekiq's own saves are made at this point too.
      module Iterable
        def around_iteration
          execution = Core::Execution.fetched
          execution.attach(Pace).save { flush_state } if execution&.instance.equal?(self)
          super
        end
      end

      class << self
        def on_active_job
          ActiveSupport.on_load(:active_job) { Core::Patches.apply(self, Iteration) }
          ActiveSupport.on_load(:active_job_continuable) { Core::Patches.apply(self, Continuation) }
        end

        def serves_class?(job_class) = job_class.is_a?(Class) && job_class.include?(Job::Iterable)

        def before_perform(execution, instance)
          instance.extend(Iterable) if execution.own_fetch? && instance.is_a?(Job::Iterable)
          yield
        end

        def of_active_job(job, ends_step: false)
          execution = Core::Execution.fetched
          return unless execution&.performs_active_job?(job.job_id)

          if execution.own_fetch?
            execution.attach(Pace).save(ends_step:) { execution.attach(ActiveJobProgress).save(job) }
          end
          Core::Features.call(:on_checkpoint, execution) unless ends_step
        end
      end
    end
    private_constant :Checkpoints
  end
end
