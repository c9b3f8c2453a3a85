# frozen_string_literal: true

require "securerandom"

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

          def form_name = @form_name ||= SecureRandom.hex(6)

          # The run that is awaited, which is in the past for an entry that is held up.
          def next_run(entry) = moment(late?(entry) ? Time.now - entry["overdue"] : entry["next_run"])

          def late?(entry) = entry["overdue"].positive? && %w[no_poller failing overdue].include?(entry["state"])

          # What is true of the entry beside its state.
          def cron_notes(entry)
            overdue = t("OxideOverdue", time: Core::Readable.duration(entry["overdue"].ceil))
            [(overdue if late?(entry) && entry["state"] != "overdue"),
             (t("OxideRunWaiting") if entry["run_requested"] && entry["state"] != "run_requested"),
             (t("OxideDisabledByStatus") if entry["disabled_by"] == "file"),
             (t("OxideAddedAtRunTime") if entry["added"]),
             entry["error"]].compact
          end
        end
      end
    end
  end
end
