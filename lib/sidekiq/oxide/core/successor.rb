# frozen_string_literal: true

require_relative "part"

module Sidekiq
  module Oxide
    module Core
      # Follows a job into the job that replaces it.
      #
      # Active Job's `retry_on`, a continuation and an iterable job all go on by pushing a new Sidekiq job, and then end
      # as if they were done. The successor takes over whatever the features have tied to the first job.
      class Successor < Part
        # When it is due, in seconds since the epoch, and 0 for at once. Nil until there is one.
        attr_reader :at

        def state = at ? :pushed : (:dropped if @is_dropped)

        # Whether the running job pushes itself again, even if its attempt is over.
        def same_job?(pushed)
          return false unless @execution.started?

          job = @execution.job_hash
          pushed["jid"] == job["jid"] || same_active_job?(pushed) || Features.ask(:same_job?, pushed, job)
        end

        # Whether this push, which the running job makes, is its successor.
        def is?(pushed) = !@execution.outcome && same_job?(pushed)

        # Gives the pushed job this one's value for the key, if it is the same Active Job.
        def pass_on(pushed, key)
          pushed[key] = @execution.job_hash[key] if same_active_job?(pushed) && @execution.job_hash.key?(key)
        end

        # `retry_on` can catch the interruption of a job that must not start again, and would start it as a new job.
        def forbids?(pushed)
          return false if @execution.inline? || !same_job?(pushed)
          return @execution.expect_cancellation if !@execution.outcome && @execution.cancelled?

          @execution.past_deadline && Features.ask(:burial_if_interrupted, @execution)
        end

        # The jobs have been pushed while this one ran.
        def note_pushes(jobs) = jobs.find { is?(_1) }&.then { note(_1["at"]) }

        def note(at) = @at = at.to_f

        def note_dropped = @is_dropped = true

        # For one that was pushed, but may never reach Redis.
        def forget = @at = nil

        private

        def same_active_job?(pushed) = @execution.active_job?(ActiveJobSupport.id(pushed))
      end
    end
  end
end
