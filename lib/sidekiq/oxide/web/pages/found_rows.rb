# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Web
      module Pages
        # For the pages that show found jobs.
        module FoundRows
          COLOURS = { "success" => %i[succeeded], "info" => %i[running], "danger" => %i[dead discarded],
                      "warning" => %i[retrying retried interrupted recovered abandoned held] }.freeze
          LONGEST_ARGUMENTS = 1000

          private

          def state_label(state)
            colour = COLOURS.keys.find { COLOURS[_1].include?(state) } || "default"
            tag(:span, state.name.tr("_", " ").capitalize, class: "label label-#{colour}")
          end

          def arguments_of(job, longest = LONGEST_ARGUMENTS)
            text = Finding::Values.shown(job.args).map(&:inspect).join(", ")
            code(Wording.shorten(text, longest)) unless text.empty?
          end

          def cancellable?(job) = Finding::Search::CANCELLABLE.include?(job.state)

          def missed_jobs_note
            History::RECORDS.current.missed_at&.then { tag(:p, t("OxideHistoryMissed", time: _1.getutc.to_s)) }
          end

          def history_kept? = History::RECORDS.current.kept?
        end
      end
    end
  end
end
