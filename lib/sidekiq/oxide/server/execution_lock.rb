# frozen_string_literal: true

module Sidekiq
  module Oxide
    # The part of an Execution that keeps a unique job's lock while it runs, and says what becomes of it at the end.
    module ExecutionLock
      # Just before the job runs.
      def use_lock
        lock = @job_hash[UniqueLock::KEY].to_s
        if UniqueLock.until_start?(@job_hash)
          fetcher.await_settlement(fetcher.settle(nil, nil, :succeeded, nil, [[:lock, lock, 0]]))
        elsif own_fetch?
          fetcher.keep_lock(@token, lock, UniqueLock.life(@job_hash))
        end
      end

      private

      def locked? = (@job_hash || @burial&.job)&.key?(UniqueLock::KEY)

      # A job that will run again keeps its lock for as long as a newly scheduled one would.
      def lock_effects(outcome, effects)
        return if %i[returned abandoned].include?(outcome)

        next_run = successor? ? @successor_at : effects&.assoc(:retry)&.at(1)
        # The retry was written apart from the ack, at a time that is not known here.
        return if outcome == :retried && !next_run && !successor?

        life = successor? || next_run ? UniqueLock.life(job_hash, next_run) : 0
        [[:lock, job_hash[UniqueLock::KEY].to_s, life]]
      end
    end
    private_constant :ExecutionLock
  end
end
