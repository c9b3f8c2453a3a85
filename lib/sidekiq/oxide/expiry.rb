# frozen_string_literal: true

require "sidekiq/iterable_job"

require_relative "plugins/active_job_uniqueness"

module Sidekiq
  module Oxide
    # `sidekiq_options expires_in:`. The crate stamps the deadline at the first push.
    module Expiry
      DEADLINE = "oxide_expires_at"

      class << self
        def options = %w[expires_in]

        def check_options(job) = Core::JobOptions.check_life(job, "expires_in")

        def ties = [DEADLINE]

        def acts_in_tests?(job) = job["expires_in"]

        def job_fields = options

        # The app's middleware still runs for an expired job, so that it frees its locks. The later steps do not.
        def before_perform(execution, instance)
          return yield if !expired?(execution) || resumes_work?(execution, instance)
          # Another feature may have dropped a later push in this job's favour.
          return yield if Core::Features.ask(:spares_expired?, execution)

          execution.expect(:skipped)
          skip_perform(instance, execution.job_hash)
          true
        end

        # Sidekiq pushes this very hash again, and work that has started does not expire.
        def on_error(execution, error)
          ["expires_in", DEADLINE].each { execution.job_hash.delete(_1) } if error.is_a?(Job::Interrupted)
          nil
        end

        private

        # A test may set Ruby's clock. A deadline that the crate has stamped goes by the system's.
        def expired?(execution)
          now = execution.process ? ::Process.clock_gettime(::Process::CLOCK_REALTIME) : Time.now.to_f
          Native.expired?(execution.job_hash, now)
        end

        # Whether an earlier attempt did a part of the job. Dropping the rest would leave the work half done. A crash
        # gives a job no chance to save how far it had come.
        def resumes_work?(execution, instance)
          job = execution.job_hash
          has_crashed = execution.recoveries.positive?
          data = Core::ActiveJobSupport.data(job)
          return true if job["cursor_position"] || (data && active_job_resumes?(data, has_crashed))
          return false unless execution.process && instance.is_a?(Job::Iterable)

          # Sidekiq keeps an iterable job's cursor under this key, from its first iteration on.
          has_crashed || Sidekiq.redis { |redis| redis.hexists("it-#{job["jid"]}", "c") } == 1
        end

        # Rails' continuations and the job-iteration gem keep their progress in the job, under a key that is there from
        # the first push on.
        def active_job_resumes?(data, has_crashed)
          return true if has_crashed && (data.key?("continuation") || data.key?("cursor_position"))
          return true if data["cursor_position"] || Encryption::ActiveJobData.progress?(data)

          progress = data["continuation"]
          progress.is_a?(Hash) && (progress["current"] || Array(progress["completed"]).any?)
        end

        # Active Job's callbacks are inside `perform`, and do not run.
        def skip_perform(instance, job)
          instance.define_singleton_method(:perform) do |*|
            Core::Report.info("the job has expired, and is dropped")
            Plugins::ActiveJobUniqueness.free_locks(job) if Plugins::ActiveJobUniqueness.loaded?
          end
        end
      end
    end
    private_constant :Expiry
  end
end
