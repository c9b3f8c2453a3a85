# frozen_string_literal: true

require_relative "running_rows"

module Sidekiq
  module Oxide
    module Web
      module Pages
        # Where one job is now. Copies of a job share its jid, so there can be several.
        class RunningJobPage < Page
          include RunningRows

          def call = listing.jobs.any? ? super : leave_missing_job(back)

          private

          def template = :running_job

          def jid = request.required("jid").scrub

          def listing = @listing ||= Running::Jobs.list(backtrace: true, jid:)
        end
      end
    end
  end
end
