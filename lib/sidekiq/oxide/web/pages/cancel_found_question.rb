# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Web
      module Pages
        class CancelFoundQuestion < Question
          def call = counted.first.zero? ? leave(back, "OxideNoneToCancel") : super

          private

          def typed = request.required("q")

          def counted
            @counted ||= SearchBox.new(typed).search.count_cancellable
          rescue ArgumentError
            request.unusable("q")
          end

          def question = t("OxideAskCancelJobs", count: counted.first)

          def consequence = "#{t("OxideCancelJobsConsequence")} #{t("OxideLaterJobsStay")}"

          def facts = { "OxideFind" => code(typed) }

          def answer = Answer.new("OxideCancelFound", "oxide/find", { q: typed, created_until: counted.last })
        end
      end
    end
  end
end
