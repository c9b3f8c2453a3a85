# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      # Reads a job's hash.
      module Payload
        # The job's class, or its name. For an Active Job, "class" is only Sidekiq's wrapper.
        def self.class_of(job) = job["wrapped"] || job["class"]

        def self.class_name(job) = class_of(job).to_s

        # Whether the job has one of these fields, set to other than false. Each job of a plain push is asked this
        # twice, and a block for each field would add a tenth to the cost of `perform_bulk`.
        def self.any?(job, fields)
          index = fields.size
          nil while (index -= 1) >= 0 && !job[fields[index]]
          index >= 0
        end
      end
    end
  end
end
