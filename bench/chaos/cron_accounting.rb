# frozen_string_literal: true

require "time"

module ChaosRun
  # The cron entry is due each second. Every second between its first run and its last must have been enqueued, or
  # logged as skipped in an outage. An occurrence is a push, so only a failover may lose it.
  module CronAccounting
    SKIP_WARNING = /(\d{4}-\S+Z) .* skipped (\d+) missed/
    # How long after an outage its warning may be written.
    WARNING_DELAY = 5

    private

    def check_cron
      runs = queued_ids("ticks").map(&:to_i)
      missing = Range.new(*runs.minmax).to_a - runs
      unlogged = without_logged_skips(missing)
      in_failover, lost = unlogged.partition { @timeline.failing_over?(_1) }
      report "  cron occurrences", "#{runs.uniq.size} enqueued, #{runs.size - runs.uniq.size} doubled, #{missing.size - unlogged.size} logged as skipped"
      report "  cron occurrences lost", "#{lost.size}, and #{in_failover.size} in a failover"
      @failures << "cron occurrences are lost: #{lost}" if lost.any?
    end

    # A warning gives only a count, and stands for the seconds just before it.
    def without_logged_skips(missing)
      warnings = @all_workers.flat_map { _1.log.scan(SKIP_WARNING) }.map { |time, count| [Time.iso8601(time).to_f, Integer(count)] }
      warnings.sort.reduce(missing) { |left, (time, count)| left - left.grep((time - count - WARNING_DELAY)..time).last(count) }
    end
  end
end
