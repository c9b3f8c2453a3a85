# frozen_string_literal: true

require_relative "failures/selection"

module Sidekiq
  module Oxide
    # The retry and dead sets by class and error, for the command and the Web UI.
    module Failures
      SETS = %w[retry dead].freeze

      class << self
        # "groups", largest first, and how many jobs are "ungrouped" for lack of room. A group has "class", "error",
        # "count", "retry", "dead", "first_at", "last_at", and an "example" with "set", "score", "jid", "queue" and
        # "message".
        def summary
          until_answered { |pool| JSON.parse(Native::Selection.summarize(pool)) }.tap do |summary|
            summary["groups"].each { _1["example"]["message"] = Encryption.shown_message(_1["example"]["message"]) }
          end
        end

        # The jobs that match now. Names are a group's own, and nil matches any. With an earlier selection's
        # `last_failed_at` as `failed_until`, the jobs that have failed since are left out.
        def select(job_class: nil, error: nil, set: nil, failed_until: nil)
          raise Error, "the set must be retry or dead, not #{set.inspect}" unless set.nil? || SETS.include?(set)

          names = { class: job_class, error:, set: }.compact.transform_values { utf8(_1) }
          filter = JSON.generate({ **names, failed_until: })
          Selection.new(until_answered { |pool| Native::Selection.find(pool, filter) })
        end

        private

        # A signal whose handler returns also ends a native call early.
        def until_answered(&) = Core::Instance.current.with_pool(&) || until_answered(&)

        # Arguments have the locale's encoding, which in a container is often ASCII.
        def utf8(name) = String.new(name, encoding: "UTF-8").scrub
      end
    end
    private_constant :Failures
  end
end
