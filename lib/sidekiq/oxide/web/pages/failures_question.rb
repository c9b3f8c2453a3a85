# frozen_string_literal: true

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

          def selection = @selection ||= Failures.select(job_class:, error:)

          def question = t(TEXTS[change][0], count: selection.size)

          def consequence = "#{t(TEXTS[change][1])} #{t("OxideLaterFailuresStay")}"

          def facts
            { "Class" => identifier(job_class), "Error" => identifier(error),
              "Retries" => number(selection.counts["retry"]), "Dead" => number(selection.counts["dead"]) }
          end

          def answer
            fields = { do: change, class: job_class, error:, failed_until: selection.last_failed_at }
            Answer.new(TEXTS[change][2], "oxide/failures", fields)
          end
        end
      end
    end
  end
end
