# frozen_string_literal: true

require_relative "death"
require_relative "kinds"

module ChaosRun
  # What became of one job, and which promises that breaks. `starts` are times.
  JobHistory = Data.define(:id, :kind, :starts, :finishes, :deaths, :retried_twice, :timeline) do
    def lost? = finishes.zero? && deaths.empty?

    def wrongly_dead? = !deaths.all? { |death| fitting_death?(death) }

    # At worst, each fault makes the job begin all over again.
    def unbounded? = starts.size > kind.starts && starts.size > kind.starts * (1 + timeline.between(*starts.minmax).size)

    def started_again? = kind.once? && starts.size > 1

    def dead_twice? = deaths.size > 1

    # A failover can undo the fetch or the settlement of a job that started during it. The job then exists twice.
    def met_failover? = starts.any? { timeline.failing_over?(_1) }

    def to_s
      faults = starts.empty? ? [] : timeline.between(*starts.minmax).map(&:name)
      "job #{id} (#{kind.name}): started at #{starts}, finished #{finishes} times, dead of #{deaths.map(&:error)}, met #{faults}"
    end

    private

    def fitting_death?(death)
      case death.error
      when kind.dies_of then true
      when "Sidekiq::Oxide::JobInterrupted" then kind.once?
      # Enough crashes bury any job.
      when "Sidekiq::Oxide::PoisonPill" then timeline.crashes_between(death.pushed_at, death.at) > MAX_RECOVERIES
      end
    end
  end
end
