# frozen_string_literal: true

module Sidekiq
  module Oxide
    class Limiter
      # The limiters' slots, on connections that are not Sidekiq's.
      module RedisSlots
        class << self
          def passes_refusals_on? = false

          # Nil if it has got one, and else the seconds after which to try again.
          def acquire(settings, token, used, timeout)
            deadline = Core::Clock.monotonic + timeout
            loop do
              retry_in = Core::Instance.current.with_pool do |pool|
                Native::Limiter.acquire(pool, settings, token, used, deadline - Core::Clock.monotonic)
              end
              # Zero says that a signal has cut the wait short.
              return retry_in unless retry_in&.zero?
            end
          end

          # The block's result or error matters more, and the slot times out by itself.
          def free(settings, token, name)
            # For a native call on a lone main thread, Ruby 3.2 starts a thread that inherits this mask, and then
            # kills and joins it. So there the mask must let a kill through.
            masked = Thread.current == Thread.main ? Exception : Object
            Thread.handle_interrupt(masked => :never) do
              Core::Instance.current.with_pool { Native::Limiter.free(_1, settings, token) }
            end
          rescue RedisError => e
            Core::Report.warn("a slot of the limiter #{name} stays taken until its lock_timeout: #{e.message}")
          end
        end
      end
      private_constant :RedisSlots
    end
  end
end
