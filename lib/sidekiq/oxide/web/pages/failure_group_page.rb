# frozen_string_literal: true

require_relative "failure_rows"

module Sidekiq
  module Oxide
    module Web
      module Pages
        # The messages and the jobs of one class and error.
        class FailureGroupPage < Page
          include FailureRows

          STATES = { "retry" => %w[warning OxideRetrying], "dead" => %w[danger Dead],
                     "held" => %w[default OxideHeld] }.freeze

          def call = details["matches"].positive? || param("filter") ? super : leave(back, "OxideGroupEmpty")

          private

          def template = :failure_group

          def group = { "class" => request.required("class"), "error" => request.required("error") }

          def details = @details ||= Failures.details(filter_text, group: group["class"], error: group["error"])

          def unlisted_messages = details["matches"] - details["messages"].sum(&:last)
        end
      end
    end
  end
end
