# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      # The classes that this process's app has.
      module AppClasses
        # It loads nothing, so whatever lies in a module that is yet to be loaded counts as there.
        def self.exist?(name)
          name.split("::").reduce(Object) do |scope, part|
            return false unless scope.is_a?(Module) && scope.const_defined?(part, false)
            return true if scope.autoload?(part, false)

            scope.const_get(part, false)
          end.is_a?(Class)
        rescue NameError
          false
        end
      end
    end
  end
end
