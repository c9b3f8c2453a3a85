# frozen_string_literal: true

module Sidekiq
  module Oxide
    class Batch
      # The callbacks of a batch that is not stored yet. They become jobs as its first block ends: their queue is known
      # by then, and client middleware still sees what that block saw, such as the current tenant.
      class CallbackList
        MOST_FOR_AN_EVENT = 100

        # The queue and the size of their jobs: nil and 0 until those are made.
        attr_reader :queue, :bytes

        def initialize(bid)
          @bid = bid
          @descriptions = []
          @entries = []
          @bytes = 0
        end

        def size = @descriptions.size

        # False if its event has no room for it.
        def add(description)
          return false if @descriptions.count { _1.event == description.event } >= MOST_FOR_AN_EVENT

          make_job(description) if queue
          @descriptions << description
        end

        def make_jobs(queue)
          return if @queue

          @queue = queue
          @descriptions.each { |description| make_job(description) }
        end

        # For a block that was given up, after which the batch can be filled again.
        def forget_jobs
          @queue = nil
          @entries.clear
          @bytes = 0
        end

        def jobs_by_event = @entries.group_by(&:first).transform_values { |entries| entries.map(&:last) }

        private

        def make_job(description)
          entry = description.entry(@bid, queue) or return
          @entries << entry
          entry => [_event, [_jid, _queue, payload, _]]
          @bytes += payload.bytesize
        end
      end
      private_constant :CallbackList
    end
  end
end
