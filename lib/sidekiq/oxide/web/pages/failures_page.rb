# frozen_string_literal: true

require_relative "class_rows"
require_relative "pause_notices"

module Sidekiq
  module Oxide
    module Web
      module Pages
        class FailuresPage < Page
          include ClassRows
          include PauseNotices

          # Sidekiq's page for each set.
          SET_PAGES = { "retry" => "retries", "dead" => "morgue" }.freeze

          private

          def template = :failures

          def summary = @summary ||= Failures.summary

          def groups = page_of("groups", filtered(summary["groups"]) { "#{_1["class"]} #{_1["error"]}" })

          def example_link(example)
            return unless example["jid"]

            entry_link(t("OxideLatestJob"), SET_PAGES.fetch(example["set"]), example["score"], example["jid"])
          end

          def subject(group) = group.values_at("class", "error").join(", ")

          def group_button(key, change, group, **)
            query = { do: change, **group.slice("class", "error") }
            link_button(key, subject(group), "oxide/failures/confirm", query, **)
          end
        end
      end
    end
  end
end
