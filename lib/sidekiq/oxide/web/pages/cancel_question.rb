# frozen_string_literal: true

require_relative "running_rows"

module Sidekiq
  module Oxide
    module Web
      module Pages
        class CancelQuestion < Question
          include RunningRows

          def call = listing.jobs.any? ? super : leave_missing_job(back)

          private

          def jid = request.required("jid").scrub

          def listing = @listing ||= Running::Jobs.list(jid:)

          def question = t("OxideAskCancel")

          def consequence = t(listing.unstoppable ? "OxideCancelHungConsequence" : "OxideCancelConsequence")

          def facts = { "Job" => identifier(jid), **job_facts(listing.jobs.first) }

          def answer = Answer.new("OxideCancel", "oxide/running", { jid: })
        end
      end
    end
  end
end
