# frozen_string_literal: true

require_relative "memory_store"

module Sidekiq
  module Oxide
    class JobWaiter
      # Reads one key's notifications in order. Reading takes nothing away, so an interrupt loses none.
      class Mailbox
        def self.store(&) = Core::Setup.testing? ? yield(MemoryStore) : Core::Instance.current.with_pool(&)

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
            # Under Sidekiq::Testing, no job runs while this thread waits.
            return count(timed_out: true) if !arrived && (Core::Clock.monotonic >= deadline || Core::Setup.testing?)
          end
        rescue RedisError => e
          Core::Report.warn("a wait for jobs ended while Redis was unavailable: #{e.message}")
          count(timed_out: true)
        end

        private

        def read(wanted, deadline)
          # Earlier waiters on this key keep what they took.
          @cursor ||= Mailbox.store { |store| store.collect(@key, nil, wanted, deadline - Core::Clock.monotonic) }.first
          return false unless @cursor

          cursor, entries = Mailbox.store { |store| store.collect(@key, @cursor, wanted, deadline - Core::Clock.monotonic) }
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

        def count(timed_out:)
          (Core::Instance.current.process.count_wait(@label, timed_out) unless Core::Setup.testing?)
        end
      end
      private_constant :Mailbox
    end
  end
end
