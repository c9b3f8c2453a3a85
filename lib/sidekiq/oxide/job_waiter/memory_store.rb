# frozen_string_literal: true

module Sidekiq
  module Oxide
    class JobWaiter
      # Stands in for Redis under Sidekiq::Testing. The oldest keys make room for new ones.
      module MemoryStore
        MOST_KEYS = 1000
        Box = Struct.new(:notices, :taken)

        @boxes = {}
        @lock = Mutex.new

        class << self
          def notify(key, entry, _ttl)
            with_box(key) { |box| box.notices |= [entry] }
          end

          def collect(key, cursor, wanted, _deadline)
            with_box(key) do |box|
              next [box.taken, []] unless cursor

              entries = box.notices[cursor, wanted] || []
              box.taken = [box.taken, cursor + entries.size].max
              [cursor + entries.size, entries]
            end
          end

          def delete_waiter(key) = @lock.synchronize { @boxes.delete(key) }

          # No job runs while a test waits.
          def over?(_deadline) = true

          def check_pool(_pool) = nil

          def note_tracking = nil

          private

          def with_box(key)
            @lock.synchronize do
              @boxes.shift if @boxes.size >= MOST_KEYS && !@boxes.key?(key)
              yield @boxes[key] ||= Box.new([], 0)
            end
          end
        end
      end
      private_constant :MemoryStore
    end
  end
end
