# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Web
      module Actions
        class PauseClass < Action
          does :pause, :resume

          private

          def subject = "class #{request.param("name")}"

          def perform
            change = choice("do", %w[pause resume])
            name = typed_name or return tell("warning", "OxideNotAClass", name: request.param("name"))
            change == "pause" ? pause(name) : resume(name)
          end

          def typed_name
            Pausing::PausedClasses.name_of(request.param("name").to_s.scrub.strip)
          rescue ArgumentError
            nil
          end

          def pause(name)
            tell(*(Oxide.pause_class(name) ? %w[success OxideClassNowPaused] : %w[info OxideAlreadyPaused]), name:)
            warning_for(name)&.then { tell("warning", _1, name:) }
          rescue RedisError
            raise
          rescue Error => e
            tell("warning", "OxideCannotPause", name:, problem: e.message)
          end

          def warning_for(name)
            return "OxideMailerGoesOn" if Pausing::PauseWarnings.mailer?(name)

            "OxideUnknownClass" if Pausing::PauseWarnings.unknown_class?(name)
          end

          def resume(name)
            tell(*(Oxide.resume_class(name) ? %w[success OxideNowResumed] : %w[info OxideNotPaused]), name:)
          end
        end
      end
    end
  end
end
