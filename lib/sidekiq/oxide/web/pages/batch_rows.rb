# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Web
      module Pages
        # For the pages that show batches.
        module BatchRows
          private

          def batch_state(batch) = Html.join([state_of_jobs(batch), state_of_callbacks(batch.progress)].compact, " ")

          # A batch is not shown as a success while a callback fails.
          def state_of_jobs(batch)
            progress = batch.progress
            return label("default", "OxideCancelled") if batch.cancelled?
            return (label("success", "OxideSucceeded") unless state_of_callbacks(progress)) if batch.success?
            return label("danger", "Failed") if batch.finished?
            return label("danger", "OxideHasDeadJob") if batch.dead?

            progress.failures.positive? ? label("warning", "OxideRetrying") : label("info", "OxideInProgress")
          end

          def state_of_callbacks(progress)
            return label("danger", "OxideCallbackDead") if progress.dead_callbacks.positive?

            label("warning", "OxideCallbackRetrying") if progress.retrying_callbacks.positive?
          end

          def batch_progress(batch)
            batch.progress.to_h => { total:, succeeded: done, failures: }
            render :meter, total:, parts: { "success" => done, "danger" => failures },
                           text: t("OxideJobsSucceeded", done:, count: total)
          end
        end
      end
    end
  end
end
