# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      # The part of an Execution that follows a job into the job that replaces it.
      #
      # Active Job's `retry_on`, a continuation and an iterable job all go on by pushing a new Sidekiq job, and then end
      # as if they were done. The successor takes over the deadline, the lock, the waiters and the batch.
      module Successor
        # Gives the pushed job this one's value for the key, if it is the same Active Job.
        def pass_on(pushed, key)
          pushed[key] = @job_hash[key] if @job_hash&.key?(key) && active_job?(ActiveJobSupport.id(pushed))
        end

        # `retry_on` can catch the interruption of a job with `rerun: false`, and would start it again as a new job.
        # The same goes for a cancelled job.
        def forbids_successor?(pushed)
          return @expected_outcome = :cancelled if succeeded_by?(pushed) && cancelled?

          @past_deadline && @started_once && same_job?(pushed)
        end

        # The jobs have been pushed while this one ran.
        def note_pushes(jobs)
          successor = jobs.find { |pushed| succeeded_by?(pushed) }
          note_successor(successor["at"]) if successor
        end

        def note_dropped_successor = @successor_dropped = true

        def same_job?(pushed)
          return false unless @job_hash
          return true if pushed["jid"] == @job_hash["jid"] || active_job?(ActiveJobSupport.id(pushed))

          [JobWaiter::Tracking::KEY, Batch::Membership::KEY].any? { pushed.key?(_1) && pushed[_1] == @job_hash[_1] }
        end

        def succeeded_by?(pushed) = @job_hash && !@outcome && same_job?(pushed)

        # Ends the attempt, and has the job go on at that time, by these effects.
        def reschedule(at, effects)
          # Past the shutdown deadline it goes back to its queue instead.
          note_successor(at) unless @past_deadline
          finish(:continued, effects)
        end

        def active_job?(id) = !id.nil? && !@job_hash.nil? && id == ActiveJobSupport.id(@job_hash)

        private

        def note_successor(at)
          @successor = true
          @successor_at = at
        end

        def successor? = @successor == true

        # A job that returned has not succeeded if it goes on, and does not go on if its successor never reached Redis.
        def outcome_beside_successor(expected)
          return expected == :succeeded ? :continued : expected if @successor

          expected == :retried || (expected == :continued && @successor_dropped) ? :discarded : expected
        end
      end
    end
  end
end
