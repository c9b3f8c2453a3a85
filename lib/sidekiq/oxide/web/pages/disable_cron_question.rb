# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Web
      module Pages
        class DisableCronQuestion < Question
          def call = entry ? super : leave(back, "OxideNoSuchEntry", name:)

          private

          def name = request.required("name")

          def entry = @entry ||= status["cron"].find { _1["name"] == name }

          def question = t("OxideAskDisable", name:)

          def consequence = t("OxideDisableConsequence")

          def facts
            { "Class" => identifier(entry["class"]), "OxideSchedule" => code(entry["cron"]),
              "OxideNextRun" => moment(entry["next_run"]) }
          end

          def answer = Answer.new("OxideDisable", "oxide/cron", { name:, do: "disable" })
        end
      end
    end
  end
end
