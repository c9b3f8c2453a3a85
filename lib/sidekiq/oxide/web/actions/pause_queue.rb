# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Web
      module Actions
        class PauseQueue < Action
          private

          def perform
            name = required("name")
            choice("do", %w[pause resume]) == "pause" ? pause(name) : resume(name)
          end

          def pause(name) = tell("success", Oxide.pause(name) ? "OxideNowPaused" : "OxideAlreadyPaused", name:)

          def resume(name) = tell("success", Oxide.resume(name) ? "OxideNowResumed" : "OxideNotPaused", name:)
        end
      end
    end
  end
end
