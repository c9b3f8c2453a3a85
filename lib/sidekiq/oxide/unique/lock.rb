# frozen_string_literal: true

require_relative "fingerprint"

module Sidekiq
  module Oxide
    # The lock of a job with `unique_for`, which the job carries as "digest:jid".
    module UniqueLock
      KEY = "oxide_lock"
      # Exists for as long as any lock does.
      ANY = "oxide:v1:any-unique"
      UNLOCK = RedisScript.new(Native::UNLOCK_SCRIPT)

      class << self
        # Sidekiq Enterprise has an option of the same name.
        def displaced? = defined?(Sidekiq::Enterprise)

        def wanted_by?(job) = job["unique_for"] && !displaced?

        # A job that Sidekiq pushes again has left its set, and must never be dropped. So it takes no lock.
        def needed_by?(job)
          wanted_by?(job) && !job.key?(KEY) && Push.new_job?(job) && !Execution.current&.succeeded_by?(job)
        end

        def name_for(job) = "#{Unique::Fingerprint.of(job)}:#{job["jid"]}"

        def digest_in(job) = job[KEY].to_s[/\A\h*/]

        def until_start?(job) = job.key?(KEY) && job["unique_until"].to_s == "start"

        # In seconds from now, for a job that is due at this time.
        def life(job, due = nil)
          span = job["unique_for"].is_a?(Numeric) ? job["unique_for"].to_f : 0
          (span + [due.to_f - Time.now.to_f, 0].max).clamp(0.001, JobOptions::LONGEST_LIFE)
        end

        # For jobs that Sidekiq's API has deleted.
        def release(jobs)
          locks = jobs.filter_map { |job| job[KEY]&.to_s }
          UNLOCK.call(locks) if locks.any?
        end
      end
    end
    private_constant :UniqueLock
  end
end
