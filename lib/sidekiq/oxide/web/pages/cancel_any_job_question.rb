# frozen_string_literal: true

require_relative "found_rows"

module Sidekiq
  module Oxide
    module Web
      module Pages
        class CancelAnyJobQuestion < Question
          include FoundRows

          def call = cancellable?(job) ? super : leave(back, "OxideNothingToCancel", jid: job.jid)

          private

          def current_tab = "oxide/find"

          def job = @job ||= Oxide.job(request.required("jid"))

          def question = t("OxideAskCancelJobs", count: 1)

          def consequence = t("OxideCancelJobsConsequence")

          def facts
            { "Job" => identifier(job.jid), "Class" => identifier(job.class_name), "Arguments" => arguments_of(job),
              "Status" => state_label(job.state) }
          end

          def answer = Answer.new("OxideCancel", "oxide/job", { jid: job.jid })
        end
      end
    end
  end
end
