# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Web
      module Pages
        # For the pages on which a class can be paused.
        module ClassRows
          private

          def paused_classes = @paused_classes ||= Pausing::PausedClasses.names

          def paused_label(name) = (label("danger", "Paused") if paused_classes.include?(name))

          def class_pause_button(name, subject: name)
            key, change = paused_classes.include?(name) ? %w[OxideUnpauseClass resume] : %w[OxidePauseClass pause]
            render :button, key:, subject:, path: "oxide/classes", fields: { name:, do: change }
          end
        end
      end
    end
  end
end
