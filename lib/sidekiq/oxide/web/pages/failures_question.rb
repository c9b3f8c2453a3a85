# frozen_string_literal: true

require "securerandom"

module Sidekiq
  module Oxide
    module Web
      module Pages
        class FailuresQuestion < Question
          # The keys of the question, its consequence and its button.
          TEXTS = { "retry" => %w[OxideAskRetry OxideRetryConsequence RetryNow],
                    "discard" => %w[OxideAskDiscard OxideDiscardConsequence OxideDiscard] }.freeze

          def call = selection.empty? ? leave(back, "OxideGroupEmpty") : super

          private

          def change = request.choice("do", TEXTS.keys)

          def job_class = request.required("class")

          def error = request.required("error")

          def selection = @selection ||= Failures.select(group: job_class, error:)

          def question = t(TEXTS[change][0], count: selection.size)

          def consequence = "#{t(TEXTS[change][1])} #{t("OxideLaterFailuresStay")}"

          def facts
            retries, dead, held = selection.counts.values_at(*Failures::SETS)
            { "Class" => identifier(job_class), "Error" => identifier(error),
              "Retries" => number(retries), "Dead" => number(dead), "OxideHeld" => number(held.nonzero?) }
          end

          def answer
            @answer ||= begin
              fields = { do: change, class: job_class, error:, question: SecureRandom.hex(8) }
              Failures::SavedSelection.new(*fields.values).save(selection)
              Answer.new(TEXTS[change][2], "oxide/failures", fields)
            end
          end
        end
      end
    end
  end
end
