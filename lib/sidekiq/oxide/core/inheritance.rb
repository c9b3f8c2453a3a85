# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      # What a new thread or fiber inherits of ours: the running job, and each open PushScope.
      module Inheritance
        KEYS = %i[oxide_execution oxide_scopes].freeze

        class << self
          def current = KEYS.to_h { |key| [key, Fiber[key]] }

          # Runs the block with what `current` returned elsewhere.
          def with(values)
            own = current
            assign(values)
            yield
          ensure
            assign(own) if own
          end

          def none(&) = with({}, &)

          private

          def assign(values) = KEYS.each { |key| Fiber[key] = values[key] }
        end
      end
    end
  end
end
