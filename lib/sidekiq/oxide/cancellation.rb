# frozen_string_literal: true

require_relative "cancellation/fake_cancel"
require_relative "cancellation/job_search"
require_relative "cancellation/redis_cancel"

module Sidekiq
  module Oxide
    # The method of {Oxide} that cancels a job.
    module Cancellation
      CANCELS = Core::Backend.new(live: RedisCancel, test: FakeCancel)
      private_constant :CANCELS

      # Ends a job, wherever it is. It is not retried, its locks and slots are freed, and its batch and waiters count
      # it as failed. Workers also drop any job with this id that they fetch within a day.
      #
      # @param jid [String] a job's jid, or an Active Job's `job_id`
      # @return [Symbol, nil] where the job was: `:running`, `:fetched`, `:queued`, `:scheduled`, `:retrying`,
      #   `:waiting` (for a limit or a turn) or `:held` (for a paused class); nil if it was not found
      def cancel(jid)
        unless jid.is_a?(String) && jid.b.match?(/\A[!-~&&[^"\\]]{1,255}\z/)
          raise ArgumentError, "#{jid.inspect[0, 300]} is not a job's id, which is text without spaces or quotes"
        end

        CANCELS.current.call(jid)
      end
    end
  end
end
