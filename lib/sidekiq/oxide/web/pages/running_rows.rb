# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Web
      module Pages
        # For the pages that show running jobs.
        module RunningRows
          STATES = { "running" => %w[success OxideRunning], "stuck" => %w[warning OxideStuck],
                     "timed_out" => %w[danger OxideTimedOut], "cancelled" => %w[default OxideCancelled],
                     "hung" => %w[danger OxideHung] }.freeze

          private

          def job_state(job)
            notes = [("OxideNeedsRestart" if job.state == "hung"), ("OxideHoldsGVL" if job.holds_gvl)].compact
            Html.join([label(*STATES.fetch(job.state)), *notes.map { detail(t(_1)) }], " ")
          end

          def job_facts(job)
            { "Class" => identifier(job.class_name), "Queue" => queue_link(job.queue),
              "Process" => identifier(job.process), "Time" => duration(job.seconds), "Status" => job_state(job) }
          end

          def cancel_button(job, from: request.here)
            link_button("OxideCancel", job.jid, "oxide/running/cancel", { jid: job.jid, back: from })
          end

          def unanswered_notice = workers_notice("OxideUnanswered", listing.unanswered)

          # A worker that did not answer may still be running it.
          def leave_missing_job(path)
            leave(path, listing.unanswered.empty? ? "OxideNotRunning" : "OxideNotFoundRunning", jid:)
          end
        end
      end
    end
  end
end
