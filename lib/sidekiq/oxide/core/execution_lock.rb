# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      # The part of an Execution that keeps a unique job apart from its twins, and says what becomes of its lock.
      module ExecutionLock
        # False if a twin is running, and the job has gone to wait for it.
        def take_turn
          return start_without_turn unless own_fetch?

          lock = @job_hash[Unique::Lock::KEY].to_s
          if fetcher.take_turn(@token, lock, Unique::Lock.life(@job_hash), Unique::Lock.until_start?(@job_hash))
            return true
          end

          # It comes back sooner, unless the twin crashes.
          finish(:returned, [[:behind_twin, Time.now.to_f + Setup.configuration.lease, lock]])
          false
        end

        # Nil once the attempt is over.
        def carried_lock = (job_hash[Unique::Lock::KEY]&.to_s if @job && !@outcome)

        private

        # A turn needs a place in a working set, which a job from another gem's fetcher lacks.
        def start_without_turn
          Unique::Lock.note_start(@job_hash)
          true
        end

        def locked? = (@job_hash || @burial&.job)&.key?(Unique::Lock::KEY)

        # A job that will run again keeps its lock for as long as a newly scheduled one would.
        def lock_effects(outcome, effects)
          return if %i[returned abandoned].include?(outcome)

          next_run = successor? ? @successor_at : effects&.assoc(:retry)&.at(1)
          # The retry was written apart from the ack, at a time that is not known here.
          return if outcome == :retried && !next_run && !successor?

          life = successor? || next_run ? Unique::Lock.life_until_start(job_hash, next_run) : 0
          [[:lock, job_hash[Unique::Lock::KEY].to_s, life]]
        end
      end
    end
  end
end
