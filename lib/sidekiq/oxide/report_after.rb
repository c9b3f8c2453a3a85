# frozen_string_literal: true

module Sidekiq
  module Oxide
    # `sidekiq_options report_after:`
    module ReportAfter
      class << self
        def options = %w[report_after]

        def check_options(job)
          threshold = job["report_after"]
          return if !threshold || threshold.to_s == "retries" || (threshold.is_a?(Integer) && threshold.positive?)

          Core::JobOptions.refuse(job, "report_after", ":retries or a number of failed attempts above 0")
        end

        # Only for a job that is retried.
        def withholds_report?(execution, error)
          return false unless execution.outcome == :retried && error.equal?(execution.failure)

          threshold, retries = execution.job_hash.values_at("report_after", "retry_count")
          failures = retries.is_a?(Integer) ? retries + 2 : 1
          threshold == "retries" || (threshold.is_a?(Integer) && failures < threshold)
        end
      end
    end
    private_constant :ReportAfter
  end
end
