# frozen_string_literal: true

module Sidekiq
  module Oxide
    class Supervisor
      # The app's blocks, in the order of their registration.
      module ForkHooks
        # rubocop:disable Style/MutableConstant -- The app adds to them.
        BEFORE = []
        AFTER = []
        # rubocop:enable Style/MutableConstant

        def self.add(hooks, &block)
          raise ArgumentError, "a fork hook needs a block" unless block

          hooks << block
          nil
        end
      end
    end
  end
end
