# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      # A native call that waits lets other threads run, but a fiber scheduler knows nothing of it, so every fiber of
      # the calling thread would stand still. The scheduler does know how to wait for a thread.
      module Offload
        class << self
          # Runs the block on a thread of its own under a fiber scheduler, and in place otherwise.
          def call(&)
            return yield unless Fiber.current_scheduler

            thread = Thread.new { outcome(&) }
            value, error = thread.value
            error ? raise(error) : value
          ensure
            # The fiber may have been stopped, or its time may be up.
            thread&.kill
          end

          private

          # An error that ended the thread would be printed, or under `abort_on_exception` raised in the main thread.
          def outcome(&)
            [Thread.handle_interrupt(Object => :immediate, &), nil]
          rescue StandardError => e
            [nil, e]
          end
        end
      end
    end
  end
end
