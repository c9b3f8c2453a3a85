# frozen_string_literal: true

module Sidekiq
  module Oxide
    class QueuedJobs
      # Reads lists a page at a time, while jobs are pushed, fetched, moved to later lists and deleted by the caller.
      # It reads a job again where it might otherwise miss one, and leaves out the repeats.
      class Walk
        PAGE = 50
        LISTS_AT_ONCE = 20
        # Jobs move from the oldest end of a list, which is read last.
        MOST_REMEMBERED = 20_000

        def initialize
          @seen = {}
        end

        def call(lists, &)
          lists.each_slice(LISTS_AT_ONCE) do |some|
            replies = QueuedJobs.pipelined(some.flat_map { |list| commands(list, 0) })
            some.zip(replies.each_slice(2)) { |list, (length, payloads)| read(list, length, payloads, &) }
          end
        end

        # Notes a job that the caller has been given.
        def remember(payload)
          @seen[payload.hash] = true
          @seen.shift if @seen.size > MOST_REMEMBERED
        end

        private

        def read(list, length, payloads)
          offset = 0
          loop do
            payloads.reject { @seen.key?(_1.hash) }.each do |payload|
              remember(payload)
              yield payload, list
            end
            break if offset + PAGE >= length

            offset += PAGE - shift_since(list, length)
            length, payloads = QueuedJobs.pipelined(commands(list, offset))
          end
        end

        # The most that the unread jobs have neared the start. A fetch shortens the list too, but at its far end.
        def shift_since(list, length) = [length - Sidekiq.redis { _1.call("LLEN", list.key) }, PAGE].min

        def commands(list, offset) = [["LLEN", list.key], ["LRANGE", list.key, offset, offset + PAGE - 1]]
      end
    end
  end
end
