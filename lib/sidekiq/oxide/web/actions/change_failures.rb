# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Web
      module Actions
        # Retries or discards the jobs that FailuresQuestion has counted.
        class ChangeFailures < Action
          DONE = { "retry" => "OxideRetried", "discard" => "OxideDiscarded" }.freeze
          # Each other count of a result that is told, with its level and its key.
          OTHERS = { kept: %w[warning OxideKept], dropped: %w[warning OxideDropped],
                     claimed: %w[warning OxideClaimed], paused: %w[warning OxideHeldByPause],
                     cancelled: %w[warning OxideWereRunning], gone: %w[warning OxideNotFound],
                     underway: %w[info OxideUnderway] }.freeze

          does :retry, :discard

          private

          def subject = "class #{required("class").scrub}, error #{required("error").scrub}"

          def perform
            deadline = Core::Clock.monotonic + MOST_SECONDS
            change = choice("do", DONE.keys)
            saved = Failures::SavedSelection.new(change, *%w[class error question].map { required(_1) })
            messages = case (taken = saved.take(deadline))
                       when nil then [["warning", "OxideQuestionExpired", {}]]
                       when :busy then [["warning", "OxideStillBusy", {}]]
                       when Array then taken
                       else apply(change, taken, deadline).tap { saved.report(_1) }
                       end
            messages.each { |level, key, values| request.tell(level, key, **values.transform_keys(&:to_sym)) }
          end

          def apply(change, selection, deadline)
            result = selection.public_send(change) do |done|
              audit.count = done
              is_out_of_time = done.positive? && Core::Clock.monotonic > deadline
              return [["warning", "OxideOutOfTime", { done:, count: selection.size }]] if is_out_of_time
            end
            audit.count = result.done + result.paused
            describe(change, result)
          end

          def describe(change, result)
            messages = { done: ["success", DONE[change]], **OTHERS }.map do |name, (level, key)|
              [level, key, { count: result.public_send(name), problem: result.problem }]
            end
            messages.select { _1.last[:count].positive? }
          end
        end
      end
    end
  end
end
