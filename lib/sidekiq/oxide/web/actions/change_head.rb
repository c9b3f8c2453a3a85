# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Web
      module Actions
        # Skips or retries the head that an ordered key waits for.
        class ChangeHead < Action
          does :skip, :retry

          private

          # A key may be an argument.
          def subject = "job #{required("id")}, head of an ordered key"

          # The form names the head that was shown, so a second click cannot reach the next one.
          def perform
            change = choice("do", %w[skip retry])
            id = required("id")
            waiting = Limits::Order::WaitingKey.of_line(required("line"))
            return tell("info", "OxideNoLongerHead", id:) unless waiting&.id == id

            if change == "skip"
              waiting.skip ? tell("success", "OxideHeadSkipped", id:) : tell("info", "OxideNoLongerHead", id:)
            else
              waiting.retry ? tell("success", "OxideHeadQueued", id:) : tell("warning", "OxideHeadNotFound", id:)
            end
          end
        end
      end
    end
  end
end
