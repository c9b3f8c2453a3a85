# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Web
      module Pages
        # For the pages that show failed jobs.
        module FailureRows
          # Sidekiq's page for each set. It has none for a held job.
          SET_PAGES = { "retry" => "retries", "dead" => "morgue" }.freeze

          private

          def failed_job_link(content, job)
            page = SET_PAGES[job["set"]]
            entry_link(content, page, job["score"], job["jid"]) if page && job["jid"]
          end

          def subject(group) = group.values_at("class", "error").join(", ")

          def group_buttons(group, from: request.here)
            buttons = [%w[RetryNow retry primary], %w[OxideDiscard discard danger]].map do |key, change, colour|
              query = { do: change, **group.slice("class", "error"), back: from }
              link_button(key, subject(group), "oxide/failures/confirm", query, colour:)
            end
            Html.join(buttons, " ")
          end
        end
      end
    end
  end
end
