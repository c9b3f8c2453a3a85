# frozen_string_literal: true

module Sidekiq
  module Oxide
    # `sidekiq_options report_after:, expires_in:`
    module JobOptions
      # Beyond this, a number is more likely a timestamp than a span of time.
      LONGEST_LIFE = 1_000_000_000

      class << self
        # Refuses a wrong value, and makes a duration a plain number.
        def normalize(job)
          # Sidekiq has taken a job out of Redis before it pushes it again, so refusing that would lose it.
          return if job.key?("enqueued_at") || job.key?("failed_at")

          check_report_after(job)
          life = job["expires_in"] or return

          valid = life.is_a?(Numeric) && life.to_f.positive? && life.to_f < LONGEST_LIFE
          refuse job, "expires_in", "a number of seconds above 0, or a duration" unless valid
          job["expires_in"] = life.to_f unless life in Integer
        end

        # Whether the failure of this attempt, which will be retried, is kept from the error handlers.
        def quiet_failure?(job)
          threshold, retries = job.values_at("report_after", "retry_count")
          failures = retries.is_a?(Integer) ? retries + 2 : 1
          threshold == "retries" || (threshold.is_a?(Integer) && failures < threshold)
        end

        private

        def check_report_after(job)
          threshold = job["report_after"]
          return if !threshold || threshold.to_s == "retries" || (threshold.is_a?(Integer) && threshold.positive?)

          refuse job, "report_after", ":retries or a number of failed attempts above 0"
        end

        def refuse(job, option, accepted)
          job_class = job["wrapped"] || job["class"]
          raise ArgumentError, "#{option} of #{job_class} is #{job[option].inspect}; it must be #{accepted}"
        end
      end
    end
    private_constant :JobOptions
  end
end
