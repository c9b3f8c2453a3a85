# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      # Reads a job's hash.
      module Payload
        # The job's class, or its name. For an Active Job, "class" is only Sidekiq's wrapper.
        def self.class_of(job) = job["wrapped"] || job["class"]

        def self.class_name(job) = class_of(job).to_s

        # Returns a lambda that says whether a job has one of these fields, set to other than false. Each job of a plain
        # push meets two of those. They are written out, since a loop would add a tenth to the cost of `perform_bulk`.
        def self.test_for_any(fields)
          test = [*fields.map { "job[#{_1.dump}.freeze]" }, "false"].join(" || ")
          module_eval("->(job) { #{test} } # ->(job) { job['a'.freeze] || false }", __FILE__, __LINE__)
        end
      end
    end
  end
end
