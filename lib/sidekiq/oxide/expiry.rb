# frozen_string_literal: true

require "sidekiq/iterable_job"

require_relative "plugins/active_job_uniqueness"

module Sidekiq
  module Oxide
    # What Ruby does for `expires_in`, once the core has found a job to be past its deadline.
    module Expiry
      DEADLINE = "oxide_expires_at"

      class << self
        def options = %w[expires_in]

        # The crate is about to give a deadline to a job that has none, and a successor must keep its job's.
        def check_options(job)
          Core::JobOptions.check_life(job, "expires_in")
          Core::Execution.current&.pass_on(job, DEADLINE)
        end

        def acts_in_tests?(job) = job["expires_in"]

        # Whether an earlier attempt did a part of the job. Dropping the rest would leave the work half done.
        def resumes_work?(instance, job)
          return true if Core::ActiveJobSupport.resumes_work?(job) || job["cursor_position"]
          return true if may_have_lost_progress?(instance, job)
          return false if Core::Setup.testing? || !instance.is_a?(Job::Iterable)

          # Sidekiq keeps an iterable job's cursor under this key, from its first iteration on.
          Sidekiq.redis { |redis| redis.hexists("it-#{job["jid"]}", "c") } == 1
        end

        # The app's middleware still runs, so that it frees its locks.
        # Active Job's callbacks are inside `perform`, and do not.
        def skip_perform(instance, job)
          instance.define_singleton_method(:perform) do |*|
            Core::Report.info("the job has expired, and is dropped")
            Plugins::ActiveJobUniqueness.free_locks(job) if Plugins::ActiveJobUniqueness.loaded?
          end
        end

        def remove(job) = ["expires_in", DEADLINE].each { |key| job.delete(key) }

        private

        # A crash gives a job no chance to save how far it had come.
        def may_have_lost_progress?(instance, job)
          return false unless Core::Execution.current&.recoveries&.positive?

          instance.is_a?(Job::Iterable) || Core::ActiveJobSupport.resumable?(job)
        end
      end
    end
    private_constant :Expiry
  end
end
