# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Pausing
      # The set of paused queues.
      module PausedQueues
        # Sidekiq Pro's name for it.
        KEY = "paused"

        class << self
          def name_of(queue)
            return queue.to_s if (queue.is_a?(String) || queue.is_a?(Symbol)) && !queue.empty?

            raise ArgumentError, "a queue's name must be a String or Symbol that is not empty, not #{queue.inspect}"
          end

          def add(name) = STORE.current.add(KEY, name)

          def remove(name) = STORE.current.remove(KEY, name)

          def include?(name) = STORE.current.include?(KEY, name)

          def names = STORE.current.names(KEY)
        end
      end
    end
  end
end
