# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Web
      module Pages
        # For the pages that show batches.
        module BatchRows
          private

          def batch_state(batch)
            return label("success", "OxideSucceeded") if batch.success?
            return label("danger", batch.finished? ? "Failed" : "OxideHasDeadJob") if batch.dead? || batch.finished?

            batch.failures.positive? ? label("warning", "OxideRetrying") : label("info", "OxideInProgress")
          end

          def batch_progress(batch)
            done = batch.total - batch.pending
            render :meter, total: batch.total, parts: { "success" => done, "danger" => batch.failures },
                           text: t("OxideJobsSucceeded", done:, count: batch.total)
          end
        end
      end
    end
  end
end
