# frozen_string_literal: true

require_relative "running/jobs"

module Sidekiq
  module Oxide
    # Lists the jobs that are running, and stops one that is cancelled or past its `max_runtime`.
    module Running
    end
    private_constant :Running
  end
end
