# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Plugins
      # A web process has no event that follows its last gem, and a gem may load after this one. So this waits for it.
      module OnceLoaded
        @watches = {}

        class << self
          # Calls the block until it is truthy: now and, if the gem is installed, after each class or module body.
          def call(feature, &install)
            @watches.fetch(feature) do
              watch = TracePoint.new(:end) { watch.disable if install.call }
              watch.enable if !install.call && installed?(feature)
              @watches[feature] = watch
            end
          end

          private

          # Without Bundler, a gem is not on the load path until it is required.
          def installed?(feature)
            $LOAD_PATH.resolve_feature_path(feature) || Gem::Specification.find_all_by_name(feature.tr("/", "-")).any?
          end
        end
      end
    end
  end
end
