# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      # Reads a job's hash.
      module Payload
        # The job's class, or its name. For an Active Job, "class" is only Sidekiq's wrapper.
        def self.class_of(job) = job["wrapped"] || job["class"]

        def self.class_name(job) = class_of(job).to_s

        # The job's name in metrics and costs. A feature's `active_job_label` may name an Active Job. Each of this gem's
        # own classes runs all kinds of the app's code, so those go by what they call.
        def self.label(job)
          return Features.ask(:active_job_label, job) || job["wrapped"].to_s if job["wrapped"]

          name = job["class"].to_s
          job["display_class"] && name.start_with?("Sidekiq::Oxide::") ? job["display_class"].to_s : name
        end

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
