# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Web
      module Actions
        class PauseQueue < Action
          does :pause, :resume

          private

          def subject = "queue #{required("name")}"

          def perform
            name = required("name")
            choice("do", %w[pause resume]) == "pause" ? pause(name) : resume(name)
          end

          def pause(name) = tell(*(Oxide.pause(name) ? %w[success OxideNowPaused] : %w[info OxideAlreadyPaused]), name:)

          def resume(name) = tell(*(Oxide.resume(name) ? %w[success OxideNowResumed] : %w[info OxideNotPaused]), name:)
        end
      end
    end
  end
end
