# frozen_string_literal: true

require_relative "kinds"

module ChaosRun
  # What became of one job, and which promises that breaks. `starts` are times, and `deaths` its dead entries' errors.
  JobHistory = Data.define(:id, :kind, :starts, :finishes, :deaths, :retried_twice, :timeline) do
    def lost? = finishes.zero? && deaths.empty?

    def wrongly_dead? = !deaths.all? { |error| fitting_death?(error) }

    # At worst, each fault makes the job begin all over again.
    def unbounded? = starts.size > kind.starts && starts.size > kind.starts * (1 + timeline.between(*starts.minmax).size)

    def started_again? = kind.once? && starts.size > 1

    def dead_twice? = deaths.size > 1

    # A failover can undo the fetch or the settlement of a job that started during it. The job then exists twice.
    def met_failover? = starts.any? { timeline.failing_over?(_1) }

    # Only a lost record of one start excuses the next.
    def starts_lost_in_failover? = starts.sort[..-2].all? { timeline.failing_over?(_1) }

    def to_s
      faults = starts.empty? ? [] : timeline.between(*starts.minmax).map(&:name)
      "job #{id} (#{kind.name}): started at #{starts}, finished #{finishes} times, dead of #{deaths}, met #{faults}"
    end

    private

    def fitting_death?(error)
      return error == "Sidekiq::Oxide::JobInterrupted" if kind.once?

      # Enough crashes bury any job. Only its first strike can come without a start.
      error == kind.dies_of || (error == "Sidekiq::Oxide::PoisonPill" && starts.size >= MAX_RECOVERIES)
    end
  end
end
