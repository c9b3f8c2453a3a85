# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      # How the core reaches the features, none of which it knows. A feature is a module, and each of its steps is a
      # method of that module. It defines only those that it needs.
      #
      #   on_require(settings)          The gem is loaded. Nothing may be checked yet, as the app can still turn it off.
      #   on_configure(settings)        The settings may have changed. It is called with the gem off too.
      #   process_settings(settings)    Returns what to add to the settings of the native process.
      #   on_process(process)           The native process has been made.
      module Features
        class << self
          def list=(features)
            @by_step = Hash.new { |known, step| known[step] = features.select { _1.respond_to?(step) }.freeze }
          end

          # The features that have this step, in the list's order.
          def with(step) = @by_step[step]

          # Returns each feature's result.
          def call(step, *arguments) = with(step).map { _1.public_send(step, *arguments) }
        end
      end
    end
  end
end
