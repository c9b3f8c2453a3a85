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
      end
    end
    private_constant :ReportAfter
  end
end
