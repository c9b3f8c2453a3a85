# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Web
      module Actions
        class CancelFound < Action
          does :cancel

          private

          def search_box = SearchBox.new(required("q"))

          def subject = "jobs with #{search_box.without_secrets}"

          def perform
            deadline = Core::Clock.monotonic + MOST_SECONDS
            count = search.cancel(created_until:) do |so_far|
              audit.count = so_far
              is_out_of_time = so_far.positive? && Core::Clock.monotonic > deadline
              return tell("warning", "OxideCancelOutOfTime", count: so_far) if is_out_of_time
            end
            audit.count = 0
            count.positive? ? tell("success", "OxideCancelledJobs", count:) : tell("info", "OxideNoneToCancel")
          end

          def search
            search_box.search
          rescue ArgumentError
            request.unusable("q")
          end

          def created_until = Float(required("created_until"), exception: false) || request.unusable("created_until")
        end
      end
    end
  end
end
