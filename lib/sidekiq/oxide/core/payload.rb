# frozen_string_literal: true

require_relative "active_job_support"

module Sidekiq
  module Oxide
    module Core
      # Reads a job's hash.
      module Payload
        DELIVERIES = %w[deliver_now deliver_now!].freeze

        # The job's class, or its name. For an Active Job, "class" is only Sidekiq's wrapper.
        def self.class_of(job) = job["wrapped"] || job["class"]

        def self.class_name(job) = class_of(job).to_s

        # The job's name in metrics and costs. One class delivers every mail, and each of this gem's own runs all kinds
        # of the app's code, so those go by what they call.
        def self.label(job)
          return mail_label(job) || job["wrapped"].to_s if job["wrapped"]

          name = job["class"].to_s
          job["display_class"] && name.start_with?("Sidekiq::Oxide::") ? job["display_class"].to_s : name
        end

        # A mail is told by its arguments, since an app can deliver through a job class of its own.
        def self.mail_label(job)
          arguments = ActiveJobSupport.data(job)&.fetch("arguments", nil)
          return unless arguments.is_a?(Array) && DELIVERIES.include?(arguments[2])

          "#{arguments[0]}##{arguments[1]}" if arguments.first(2).all?(String)
        end
        private_class_method :mail_label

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
