# frozen_string_literal: true

require_relative "running/jobs"

module Sidekiq
  module Oxide
    # Lists the jobs that are running, and stops one that is cancelled or past its `max_runtime`.
    module Running
      class << self
        def options = %w[max_runtime]

        def check_options(job) = Core::JobOptions.check_life(job, "max_runtime")
      end
    end
    private_constant :Running
  end
end
