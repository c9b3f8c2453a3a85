# frozen_string_literal: true

require_relative "failures/saved_selection"
require_relative "failures/selection"

module Sidekiq
  module Oxide
    # Failed jobs by class and error, for the command and the Web UI.
    module Failures
      # A held job's retry has come due, and waits for a paused class or queue.
      SETS = %w[retry dead held].freeze

      class << self
        # "groups", largest first, and how many jobs are "ungrouped" for lack of room. `src/features/failures/groups.rs`
        # describes a group. With a text, only those in which some job's class, error or message has it.
        def summary(text = "", **)
          until_answered { JSON.parse(Native::Selection.summarize(_1, filter(**), utf8(text))) }.tap do |summary|
            summary["groups"].each { hide_secret(_1["example"]) }
          end
        end

        # Of a group's jobs with the text: how many "matches", their "messages" with counts, and the latest "jobs".
        def details(text, **)
          until_answered { JSON.parse(Native::Selection.details(_1, filter(**), utf8(text))) }.tap do |details|
            details["jobs"].each { hide_secret(_1) }
            details["messages"].each { _1[0] = Encryption.shown_message(_1[0]) }
          end
        end

        # The jobs that match now. `Filter` in `src/features/failures/census.rs` describes the names.
        def select(**) = Selection.new(until_answered { Native::Selection.find(_1, filter(**)) })

        # A signal whose handler returns also ends a native call early.
        def until_answered(&) = Core::Instance.current.with_pool(&) || until_answered(&)

        private

        def filter(job_class: nil, group: nil, error: nil, set: nil)
          raise Error, "the set must be retry or dead, or held, not #{set.inspect}" unless [nil, *SETS].include?(set)

          JSON.generate({ class: job_class, group:, error:, set: }.compact.transform_values { utf8(_1) })
        end

        def hide_secret(job) = job["message"] = Encryption.shown_message(job["message"])

        # Arguments have the locale's encoding, which in a container is often ASCII.
        def utf8(name) = String.new(name, encoding: "UTF-8").scrub
      end
    end
    private_constant :Failures
  end
end
