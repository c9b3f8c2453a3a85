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
            text = job.args.map { shown_argument(_1).inspect }.join(", ")
            code(Wording.shorten(text, longest)) unless text.empty?
          end

          # Without Active Job's notes on how to rebuild it.
          def shown_argument(value)
            return value.map { shown_argument(_1) } if value.is_a?(Array)
            return value unless value.is_a?(Hash)

            value["_aj_globalid"] ||
              value.reject { |key, _| key.start_with?("_aj_") }.transform_values { shown_argument(_1) }
          end

          def cancellable?(job) = Finding::Search::CANCELLABLE.include?(job.state)
        end
      end
    end
  end
end
