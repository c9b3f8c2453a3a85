# frozen_string_literal: true

module Sidekiq
  module Oxide
    # `sidekiq_options report_after:`
    module ReportAfter
    end
    private_constant :ReportAfter
  end
end
