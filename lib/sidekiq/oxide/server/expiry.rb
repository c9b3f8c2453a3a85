# frozen_string_literal: true

require "sidekiq/iterable_job"

module Sidekiq
  module Oxide
    # What Ruby does for `expires_in`, once the core has found a job to be past its deadline.
    module Expiry
      DEADLINE = "oxide_expires_at"

      class << self
        # Whether an earlier attempt did a part of the job. Dropping the rest would leave the work half done.
        def resumes_work?(instance, job)
          return true if ActiveJobSupport.resumes_work?(job) || job["cursor_position"]
          return false if Setup.testing? || !instance.is_a?(Job::Iterable)

          # Sidekiq keeps an iterable job's cursor under this key, from its first iteration on.
          Sidekiq.redis { |redis| redis.hexists("it-#{job["jid"]}", "c") } == 1
        end

        # The app's middleware still runs, so that it frees its locks.
        def skip_perform(instance, _job)
          instance.define_singleton_method(:perform) { |*| Report.info("the job has expired, and is dropped") }
        end

        def remove(job) = ["expires_in", DEADLINE].each { |key| job.delete(key) }
      end
    end
    private_constant :Expiry
  end
end
