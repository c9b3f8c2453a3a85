# frozen_string_literal: true

require_relative "class_rows"
require_relative "failure_rows"
require_relative "pause_notices"

module Sidekiq
  module Oxide
    module Web
      module Pages
        class FailuresPage < Page
          include ClassRows
          include FailureRows
          include PauseNotices

          DELIVERY_BUTTONS = { "pause" => "OxidePauseDelivery", "resume" => "OxideUnpauseDelivery" }.freeze

          private

          def template = :failures

          def summary = @summary ||= Failures.summary(filter_text)

          def groups = page_of("groups", summary["groups"])

          def job_class(group) = group["example"]["class"]

          def mail?(group) = job_class(group) != group["class"]

          # Mail is paused by the class that delivers it, and so with other mailers', which its button must say.
          def pause_button(group)
            return unless job_class(group).match?(Pausing::PausedClasses::NAME)

            keys = mail?(group) ? DELIVERY_BUTTONS : CLASS_BUTTONS
            class_pause_button(job_class(group), subject: subject(group), keys:)
          end

          def group_link(group)
            is_part = group["matches"] < group["count"]
            key = group["messages_differ"] ? "OxideJobsAndMessages" : "OxideAllJobs"
            link(t(is_part ? "OxideMatchingJobs" : key, count: group["matches"]), "oxide/failures/group",
                 { **group.slice("class", "error"), filter: (filter_text if is_part), back: request.here })
          end
        end
      end
    end
  end
end
