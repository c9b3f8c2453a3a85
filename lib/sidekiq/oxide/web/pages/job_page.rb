# frozen_string_literal: true

require_relative "found_rows"

module Sidekiq
  module Oxide
    module Web
      module Pages
        # One job in any state: where it is, why it waits, and its attempts.
        class JobPage < Page
          include FoundRows

          # Sidekiq's own page for an entry, which can retry or delete it.
          ENTRY_PAGES = { scheduled: "scheduled", retrying: "retries", dead: "morgue" }.freeze
          ABSENCES = { unknown: "OxideJobUnknown", too_old: "OxideJobTooOld", gone: "OxideJobGone" }.freeze

          private

          def template = :job

          def current_tab = "oxide/find"

          def job = @job ||= Oxide.job(request.required("jid"))

          def facts
            { "Status" => Html.join([state_label(job.state), job.reason&.then { detail(_1) }], " "),
              "Class" => identifier(job.class_name), "Arguments" => arguments_of(job),
              "Queue" => job.queue&.then { queue_link(_1) }, **optional_facts }
          end

          def optional_facts
            { "Tags" => (job.tags.join(", ") if job.tags.any?), "When" => moment(job.at),
              "Process" => job.worker&.then { identifier(_1) }, "OxideProgress" => progress_of(job.progress),
              "OxideJobBatch" => job.bid&.then { batch_link(_1) }, "OxideJobTrace" => job.trace_id&.then { code(_1) } }
          end

          def progress_of(progress)
            return progress&.to_s unless progress&.percent

            capture { render :meter, total: 100, parts: { "info" => progress.percent }, text: progress.to_s }
          end

          def entry_page_link
            page = ENTRY_PAGES[job.state]
            entry_link(t("OxideJobEntry"), page, job.at.to_f, job.jid) if page && job.at
          end

          def remark_on(attempt)
            return Html.join([t("OxideJobTwin"), job_link(attempt.twin)], " ") if attempt.twin

            Html.join([attempt.error_class&.then { identifier(_1) }, attempt.error_message&.then { detail(_1) }])
          end
        end
      end
    end
  end
end
