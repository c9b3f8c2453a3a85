# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Web
      module Pages
        # For the pages on which a class can be paused.
        module ClassRows
          CLASS_BUTTONS = { "pause" => "OxidePauseClass", "resume" => "OxideUnpauseClass" }.freeze

          private

          def paused_classes = @paused_classes ||= Pausing::PausedClasses.names

          def paused_label(name) = (label("danger", "Paused") if paused_classes.include?(name))

          def class_pause_button(name, subject: name, keys: CLASS_BUTTONS)
            change = paused_classes.include?(name) ? "resume" : "pause"
            render :button, key: keys[change], subject:, path: "oxide/classes", fields: { name:, do: change }
          end
        end
      end
    end
  end
end
