# frozen_string_literal: true

module Sidekiq
  module Oxide
    class JobWaiter
      # Reads one key's notifications in order. Reading takes nothing away, so an interrupt loses none.
      class Mailbox
        def initialize(key, label, cursor = nil)
          @key = key
          @label = (label || "unknown").to_s
          @cursor = cursor
        end

        # Yields new entries for as long as `missing` gives a number above zero, then calls `progress`.
        def wait(timeout, missing, progress = nil, &)
          deadline = Core::Clock.monotonic + seconds(timeout)
          count(timed_out: false)
          while missing.call.positive?
            arrived = read(missing.call, deadline, &)
            progress&.call if arrived
            return count(timed_out: true) if !arrived && STORE.current.over?(deadline)
          end
        rescue RedisError => e
          Core::Report.warn("a wait for jobs ended while Redis was unavailable: #{e.message}")
          count(timed_out: true)
        end

        private

        def read(wanted, deadline)
          # Earlier waiters on this key keep what they took.
          @cursor ||= STORE.current.collect(@key, nil, wanted, deadline).first
          return false unless @cursor

          cursor, entries = STORE.current.collect(@key, @cursor, wanted, deadline)
          Thread.handle_interrupt(Object => :never) do
            @cursor = cursor
            yield entries
          end
          entries.any?
        end

        def seconds(timeout)
          return timeout.to_f if timeout.is_a?(Numeric) && timeout.to_f.finite?

          raise ArgumentError, "timeout is #{timeout.inspect}; it must be a finite number of seconds"
        end

        def count(timed_out:) = Core::Backend.process&.count_wait(@label, timed_out)
      end
      private_constant :Mailbox
    end
  end
end
