# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Web
      module Pages
        # For the pages that show the table of cron entries.
        module CronRows
          STATES = {
            "disabled" => %w[default OxideDisabled], "no_poller" => %w[danger OxideNoPoller],
            "failing" => %w[danger OxideFailing], "overdue" => %w[danger OxideOverdue],
            "run_requested" => %w[info OxideRunWaiting], "on_time" => %w[success OxideOnTime]
          }.freeze

          private

          def cron_entries = page_of("cron", filtered(status["cron"]) { "#{_1["name"]} #{_1["class"]}" })

          def cron_state(entry) = label(*STATES.fetch(entry["state"]), time: Core::Readable.duration(entry["overdue"]))

          # What is true of the entry beside its state.
          def cron_notes(entry)
            [(t("OxideRunWaiting") if entry["run_requested"] && entry["state"] != "run_requested"),
             (t("OxideDisabledByStatus") if entry["disabled_by"] == "file"),
             (t("OxideAddedAtRunTime") if entry["added"]),
             entry["error"]].compact
          end
        end
      end
    end
  end
end
