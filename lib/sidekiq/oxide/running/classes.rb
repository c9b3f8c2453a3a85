# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Running
      # Whether the app has a class of some name.
      module Classes
        class << self
          # It loads nothing, so whatever lies in a module that is yet to be loaded counts as there.
          def here?(name)
            name.split("::").reduce(Object) do |scope, part|
              return false unless scope.is_a?(Module) && scope.const_defined?(part, false)
              return true if scope.autoload?(part, false)

              scope.const_get(part, false)
            end.is_a?(Class)
          rescue NameError
            false
          end

          # Has its answer within a second.
          def on_a_worker?(name)
            Core::Instance.current.with_pool_via { Native::Watchdog.workers_have_class?(_1, name) }
          end
        end
      end
    end
  end
end
