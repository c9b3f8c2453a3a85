# frozen_string_literal: true

require "sidekiq/api"

require_relative "../key_text"
require_relative "../order"

module Sidekiq
  module Oxide
    module Limits
      module Order
        # An ordered key that waits for a head which is neither running nor about to. `heads.lua` has the states.
        class WaitingKey
          REQUEST = Core::RedisScript.new("order/request")
          MOST_SEARCHED = 1000
          # How many keys wait, how many of those are stopped, and some of them.
          Listing = Data.define(:total, :stopped, :keys)

          class << self
            # The stopped ones first, and of each kind the one that has waited longest.
            def list(offset, count) = listing(first: offset, last: offset + count - 1)

            def stopped_count = list(0, 1).stopped

            def of_line(line) = listing(line:).keys.first

            # The key is as a list shows it, which for one with several parts is not the text that names its line.
            def find(limit, key)
              of_line("#{LINE}#{limit}/0#{"/#{KeyText.of(key)}" if key}") ||
                list(0, MOST_SEARCHED).keys.find { _1.limit == limit && _1.key&.b == key&.b }
            end

            # Each line whose head a worker has, with that job's queue.
            def running = REQUEST.call(verb: "running")

            private

            def listing(**)
              total, stopped, rows = REQUEST.call(verb: "list", **)
              Listing.new(total, stopped, rows.select(&:itself).map { new(_1) })
            end
          end

          # `id` is the head's jid, or an Active Job's own id. `behind` counts the jobs in the line.
          attr_reader :line, :state, :id, :queue, :behind

          def initialize(row)
            @line, @text, @state, @id, @at, @queue, @behind = row
          end

          def limit = line.delete_prefix(LINE).split("/").first

          # Nil for a limit without a key.
          def key = @text || line.split("/")[2]

          # When the head is to run, if it is away. Otherwise, since when it has had its state.
          def time = Time.at(@at.to_f)

          def stopped? = state == "dead"

          # Lets the key go on. The head stays where it is, and joins the back of the line if it ever comes again.
          # False if the key no longer waits for it.
          def skip = request("skip")

          # Pushes the head now. False if it is in none of Sidekiq's sets.
          def retry
            found = entry
            return false unless found && expect

            found.parent.name == "schedule" ? found.add_to_queue : found.retry
            true
          end

          # The head has been found under this score, or else is about to be pushed.
          def expect(score = nil) = request("expect", at: score)

          # The head is nowhere, which counts as its death.
          def give_up = request("give_up", at: @at)

          private

          def entry
            candidates = stopped? ? DeadSet.new.scan(id) : [RetrySet, ScheduledSet].flat_map { _1.new.fetch(@at.to_f) }
            candidates.find { Order.id_of(_1.item) == id }
          end

          def request(verb, **) = REQUEST.call(verb:, line:, id:, **) == 1
        end
      end
    end
  end
end
