# frozen_string_literal: true

require_relative "job_history"
require_relative "journal"
require_relative "timeline"

module ChaosRun
  # Reports what became of the jobs and the cron occurrences, and fails the run for each broken promise.
  module Accounting
    MOST_JOBS_NAMED = 10

    private

    # A retry waits for one to ten seconds or more, so this is called after each fault.
    def look_for_double_retries
      waiting = entries("retry").map { _1["args"].first }
      @retried_twice.merge(waiting.tally.select { |_, count| count > 1 }.keys)
    end

    def account
      @failures = []
      journal = Journal.read(dir)
      histories = histories_from(journal)
      report_faults(journal)
      check_jobs(histories)
      check_limits(histories, journal)
      check_keys(histories, journal)
      report_endings(histories)
      check_batches(journal)
      check_orders(journal)
      check_cron
      @all_workers.select { _1.log.match?(/\[BUG\]|panicked/) }.each { @failures << "a worker crashed:\n#{_1.last_words}" }
      abort ["The chaos run failed:", *@failures].join("\n") if @failures.any?
    end

    def histories_from(journal)
      outside_batches = redis.call("ZRANGE", "dead", 0, -1, "WITHSCORES").reject { |entry, _| entry.match?(/oxide_batch|ChaosRun::ChargingOnce/) }
      dead = outside_batches.map { |entry, at| Death.parse(entry, at) }.group_by(&:id)
      strangers = dead.keys.grep_v(jobs)
      @failures << "the dead set has entries that nobody pushed: #{strangers.first(MOST_JOBS_NAMED)}" if strangers.any?
      jobs.map do |id|
        JobHistory.new(id:, kind: kind_of(id), starts: journal["start"].fetch(id, []), finishes: journal["done"].fetch(id, []).size,
                       deaths: dead.fetch(id, []), retried_twice: @retried_twice.include?(id), timeline: @timeline)
      end
    end

    def report_faults(journal)
      swallowed, reporting, reported = %w[swallowed reporting reported].map { |event| journal[event].values.sum(&:size) }
      report "Chaos, seed #{@options[:seed]}", "#{figure(jobs.size)} jobs; #{@timeline.names.size} faults: #{counted(@timeline.names)}"
      report "  seconds in each kind", @timeline.seconds.map { |name, seconds| "#{seconds.round} #{name}" }.join(", ")
      report "  shutdowns that a job swallowed", swallowed
      report "  error handlers cut short", reporting - reported
      return if @recovery_times.empty?

      report "  recovery after a kill, lease #{LEASE} s", "median #{figure(median(@recovery_times))} s, longest #{figure(@recovery_times.max)} s"
    end

    def check_jobs(histories)
      forbid "lost", histories.select(&:lost?)
      forbid "dead for a reason that does not fit", histories.select(&:wrongly_dead?)
      forbid "started more often than the faults explain", histories.select(&:unbounded?)
      forbid "started again despite rerun: false", histories.select(&:started_again?)
      forbid "in the retry set twice", histories.select(&:retried_twice), &:met_failover?
      forbid "in the dead set twice", histories.select(&:dead_twice?), &:met_failover?
    end

    # The block says whether writes that Redis lost in a failover can explain a job. Only what waits for no
    # replica has that excuse.
    def forbid(what, histories, &excuse)
      excused, offenders = histories.partition { excuse&.call(_1) }
      report "  #{what}", excuse ? "#{offenders.size}, and #{excused.size} in a failover" : offenders.size
      @failures.concat(offenders.first(MOST_JOBS_NAMED).map { "#{what}: #{_1}" })
    end

    def report_endings(histories)
      report("  finished more than once", histories.count { _1.finishes > 1 })
      report "  most starts of one job", histories.map { _1.starts.size }.max
      histories.select { _1.deaths.any? }.group_by { _1.kind.name }.sort.each do |name, dead|
        report "  dead: #{name}", counted(dead.map { _1.deaths.first.label })
      end
    end

    def counted(names) = names.tally.sort.map { |name, count| "#{count} #{name}" }.join(", ")
  end
end
