# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Web
      module Actions
        # Retries or discards a group of failures.
        class ChangeFailures < Action
          DONE = { "retry" => "OxideRetried", "discard" => "OxideDiscarded" }.freeze
          # Routers and servers commonly end a request at 30 s, and the user would then hear nothing.
          MOST_SECONDS = 20

          does :retry, :discard

          private

          def subject = "class #{required("class").scrub}, error #{required("error").scrub}"

          def perform
            deadline = Core::Clock.monotonic + MOST_SECONDS
            change = choice("do", DONE.keys)
            selection = Failures.select(job_class: required("class"), error: required("error"), failed_until:)
            return tell("info", "OxideNoneLeft") if selection.empty?

            result = selection.public_send(change) do |done|
              audit.count = done
              is_out_of_time = done.positive? && Core::Clock.monotonic > deadline
              return tell("warning", "OxideOutOfTime", done:, count: selection.size) if is_out_of_time
            end
            tell_result(change, result)
            audit.count = result.done
          end

          # With this time from the question, a form takes no job that was not counted, however late or often it is
          # sent.
          def failed_until = required("failed_until").b[/\A\d{1,12}\.\d+\z/]&.to_f || request.unusable("time")

          def tell_result(change, result)
            tell(result.done.positive? ? "success" : "info", DONE[change], count: result.done)
            counts = { "OxideKept" => result.kept, "OxideDropped" => result.dropped,
                       "OxideTakenMeanwhile" => result.gone + result.claimed }
            counts.each { |key, count| tell("warning", key, count:, problem: result.problem) if count.positive? }
          end
        end
      end
    end
  end
end
