# frozen_string_literal: true

require_relative "progress"

module Sidekiq
  module Oxide
    class Batch
      # A batch as it was when this was made. Only {#progress} counts its children's jobs too.
      class Status
        POLL_SECONDS = 0.05
        private_constant :POLL_SECONDS

        # @return [String]
        attr_reader :bid

        # @raise [NoSuchBatch]
        def initialize(bid)
          @bid = bid
          refresh
        end

        # Reads the batch again.
        #
        # @return [self]
        def refresh = tap { @fields = Store.read(bid) }

        # @return [String, nil]
        def parent_bid = @fields["parent"]

        # @return [String, nil]
        def description = @fields["description"]

        # @return [Array<String>]
        def tags = JSON.parse(@fields["tags"])

        # @return [Integer] its jobs
        def total = @fields["total"].to_i

        # @return [Integer] those that have not succeeded
        def pending = @fields["pending"]

        # @return [Integer] those of them that have failed, whether they will be retried or are dead
        def failures = @fields["failures"]

        # @return [Integer]
        def child_count = @fields["children"].to_i

        # @return [Progress]
        def progress = Progress.new(@fields["progress"])

        # @return [Array<String>] read now
        def failed_jids = Store.current.failed_jids(bid, only_dead: false)

        # @return [Array<String>] read now
        def dead_jids = Store.current.failed_jids(bid, only_dead: true)

        # Whether every job has run once. Apps poll this, so until it is true it reads the batch again.
        def complete? = !(complete_at || refresh.complete_at).nil?

        def success? = !success_at.nil?

        def finished? = !finish_at.nil?

        # Whether a job has died, and the batch has not succeeded since.
        def dead? = !death_at.nil? && !success?

        def cancelled? = !cancelled_at.nil?

        # Whether it or an ancestor was invalidated. The ancestors are read now.
        def invalidated? = @fields.key?("invalidated") || Store.lineage(parent_bid).any? { _1&.key?("invalidated") }

        # @return [Time]
        def created_at = time("created_at")

        # @return [Time, nil]
        def complete_at = time("complete_at")

        # @return [Time, nil]
        def success_at = time("success_at")

        # @return [Time, nil]
        def death_at = time("death_at")

        # @return [Time, nil]
        def finish_at = time("finish_at")

        # @return [Time, nil]
        def cancelled_at = time("cancelled_at")

        # When it is removed or, if it is still unfinished then, becomes overdue.
        #
        # @return [Time, nil] nil under Sidekiq::Testing
        def expires_at = time("expires_at")

        # Waits until the batch is complete, or has finished without. Under Sidekiq::Testing it never waits.
        #
        # @param timeout [Numeric, nil] seconds
        # @return [Boolean] whether it is complete
        def join(timeout = nil)
          deadline = Core::Clock.monotonic + (timeout || Float::INFINITY).to_f
          sleep POLL_SECONDS until complete? || finished? || Store.current.over?(deadline)
          !complete_at.nil?
        end

        # @return [Hash{Symbol => Object}] for JSON, with times in seconds since the epoch
        def data
          times = %i[created_at complete_at success_at death_at finish_at cancelled_at]
                  .to_h { [_1, time(_1.name)&.to_f] }
          { bid:, parent_bid:, description:, tags:, total:, pending:, failures:, child_count:,
            complete: !complete_at.nil?, dead: dead?, progress: progress.to_h, **times }
        end

        # Forgets the batch. Its jobs still run, and its callbacks do not. A parent that waits for it counts it dead,
        # unless it has succeeded.
        #
        # @return [void]
        def delete = Store.current.delete(bid)

        # @return [String]
        def inspect = "#<#{self.class} bid=#{bid} total=#{total} pending=#{pending} failures=#{failures}>"

        private

        def time(field) = @fields[field] && Time.at(@fields[field].to_f)
      end
    end
  end
end
