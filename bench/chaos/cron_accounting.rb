# frozen_string_literal: true

require "time"

module ChaosRun
  # The cron entry is due each second. Every second between its first run and its last must have been enqueued, or
  # logged as skipped in an outage. An occurrence is a push, so only a failover may lose it.
  module CronAccounting
    SKIP_WARNING = /(\d{4}-\S+Z) .* skipped (\d+) missed/
    # How long faults in a row can put off a push or a warning.
    LONGEST_DELAY = 15

    private

    def check_cron
      runs = queued_ids("ticks").map(&:to_i)
      skips = logged_skips
      missing = Range.new(*runs.minmax).to_a - runs
      in_failover, lost = unexplained(missing, skips + late_pushes(runs)).partition { @timeline.failing_over?(_1) }
      report "  cron occurrences", "#{runs.size} enqueued, #{skips.sum(&:last)} logged as skipped"
      report "  cron occurrences lost", "#{lost.size}, and #{in_failover.size} in a failover"
      @failures << "cron occurrences are lost: #{lost}" if lost.any?
    end

    def logged_skips = @all_workers.flat_map { _1.log.scan(SKIP_WARNING) }.map { |time, count| [Time.iso8601(time).to_f, Integer(count)] }

    # A job carries the time of its push, so a late one shares its second with another.
    def late_pushes(runs) = runs.tally.filter_map { |second, count| [second, count - 1] if count > 1 }

    # Each explanation is a time, and how many of the seconds shortly before it it stands for.
    def unexplained(missing, explanations)
      explanations.sort.reduce(missing) { |left, (time, count)| left - left.grep((time - count - LONGEST_DELAY)..time).first(count) }
    end
  end
end
