# frozen_string_literal: true

module Sidekiq
  module Oxide
    class Batch
      # What other threads have pushed inside one `jobs` block.
      #
      # A thread inherits the block where it starts, and a shared pool starts its threads wherever it needs one. Such a
      # thread goes on to run other requests' work, and only the block's end tells it from one of the block's own.
      class OtherThreads
        # How many jobs they have pushed.
        attr_reader :size

        def initialize(bid)
          @bid = bid
          @additions = []
          @size = 0
        end

        def add(addition)
          BufferedParts.refuse_too_many(@bid, @size + addition.size)
          @additions << addition.kept
          @size += addition.size
        end

        def take
          @size = 0
          @additions.slice!(0..)
        end

        # At the block's end. Returns what its own threads have added. The rest goes to the block around it, or out.
        def sort_out(around)
          alive = Core::PushScope.still_alive(@additions.map(&:thread).uniq)
          foreign, own = take.partition { |addition| alive.include?(addition.thread) }
          if foreign.any? && !around&.innermost_open
            jobs = Core::Readable.count(foreign.sum(&:size), "job")
            Core::Report.warn("batch #{@bid} does not wait for #{jobs} from a thread that outlived its jobs block, " \
                              "as a pool's does. Those go out as ordinary jobs")
          end
          foreign.each { |addition| pass_on(addition, around) }
          own
        end

        private

        # The thread's own push has long returned, and neither the error nor an open transaction is its own.
        def pass_on(addition, around)
          Core::Transactions.ignoring(Core::Transactions.open) { around ? around.accept(addition) : addition.leave }
        rescue StandardError => e
          message = "cannot send #{addition} from a thread that outlived batch #{@bid}: #{e.message}"
          Core::Report.error(Error.new(message))
        end
      end
      private_constant :OtherThreads
    end
  end
end
