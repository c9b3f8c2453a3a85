# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      # Reads a job's hash.
      module Payload
        # The job's class, or its name. For an Active Job, "class" is only Sidekiq's wrapper.
        def self.class_of(job) = job["wrapped"] || job["class"]

        def self.class_name(job) = class_of(job).to_s
      end
    end
  end
end
