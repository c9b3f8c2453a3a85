# frozen_string_literal: true

require_relative "operator_retry/api_patches"

module Sidekiq
  module Oxide
    # Someone who retries a failed job by hand wants it run. That overrules its deadline, and any earlier cancellation.
    class OperatorRetry
      # The time of the latest cancellation that does not apply to the job; see `src/features/cancel/mod.rs`.
      KEY = "oxide_uncancelled"
      RECORD = Native::Keys::CANCELLED

      def self.install_in_api = ApiPatches.install

      def self.ties = [KEY]

      def initialize
        _id, time = Sidekiq.redis { _1.call("ZRANGE", RECORD, -1, -1, "WITHSCORES") }.flatten
        @latest_cancellation = time && Float(time).to_i
      end

      def changes_every_job? = !@latest_cancellation.nil? || Sidekiq.default_job_options.key?("expires_in")

      # As in Sidekiq's own retry, the attempt uses up none of the job's retries.
      def retried(job)
        job["retry_count"] -= 1 if job["retry_count"]
        overruled(job)
      end

      def overruled(job)
        job[KEY] = @latest_cancellation if @latest_cancellation
        return job unless job["expires_in"] || Sidekiq.default_job_options["expires_in"]

        job.delete(Expiry::DEADLINE)
        # Without the key, the push would give it the app's default again.
        job.merge("expires_in" => false)
      end
    end
    private_constant :OperatorRetry
  end
end
