# frozen_string_literal: true

module Sidekiq
  module Oxide
    class JobWaiter
      # Where the tracked jobs stood at one moment. The lists are built when they are asked for.
      class Result
        # @return [Integer] how many jobs are tracked
        attr_reader :total

        # The lists only grow, so their sizes are the whole snapshot.
        # @api private
        def initialize(jids, succeeded, failed)
          @lists = [jids, succeeded, failed]
          @total, @successes, @failures = @lists.map(&:size)
        end

        # @return [Array<String>] the jids that succeeded
        def succeeded = @succeeded ||= @lists[1].first(@successes)

        # @return [Array<String>] the jids that failed for good
        def failed = @failed ||= @lists[2].first(@failures)

        # @return [Array<String>] the jids that have done neither yet
        def pending = @pending ||= complete? ? [] : @lists[0] - succeeded - failed

        # @return [Integer] how many jobs have finished, either way
        def finished_count = @successes + @failures

        # @return [Boolean] whether every job has finished
        def complete? = finished_count == total

        # @return [String]
        def inspect = "#<#{self.class} succeeded=#{@successes} failed=#{@failures} pending=#{total - finished_count}>"
      end
    end
  end
end
