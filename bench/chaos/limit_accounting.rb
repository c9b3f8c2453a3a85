# frozen_string_literal: true

require_relative "kinds"

module ChaosRun
  # Checks the limits and the unique locks. A job that ran twice is left out: its first process may have been frozen
  # past its lease, and then gone on beside whichever job had its slot next.
  module LimitAccounting
    private

    def check_limits(histories, journal)
      ran_once = histories.select { _1.starts.one? && _1.finishes == 1 }.group_by { _1.kind.name }
      forbid_pairs "started beyond a concurrency limit", overlaps(ran_once.fetch("Limited", []), journal["done"])
      forbid_pairs "started beyond a rate", bursts(ran_once.fetch("RateLimited", []), journal["admitted"])
      forbid("ran without its unique lock", ran_once.fetch("Unique", []).select { journal["unlocked"].key?(_1.id) })
      check_leftovers
    end

    def overlaps(histories, ends)
      histories.group_by { _1.id % LIMIT_KEYS }.values.flat_map do |of_key|
        of_key.sort_by(&:starts).each_cons(2).select { |first, second| second.starts.first < ends[first.id].first }
      end
    end

    def bursts(histories, times)
      runs = histories.sort_by { times[_1.id] }.each_cons(RATE + 1)
      runs.select { |run| times[run.last.id].first - times[run.first.id].first < RATE_PERIOD }
    end

    # Redis can lose a slot in a failover.
    def forbid_pairs(what, groups)
      excused = groups.select { |group| group.any?(&:met_failover?) }.map(&:last)
      forbid(what, groups.map(&:last)) { excused.include?(_1) }
    end

    # A rate's slots lapse by themselves.
    def check_leftovers
      sleep RATE_PERIOD * 2
      left = own_keys.grep(/:(unique:|wait-|waiting|slots|hold|ready|turns|due|blocked|unclassified|heads|line-queues|key-notes)/)
      report "  locks, slots and wait lists left", left.size
      @failures << "keys are left: #{left.first(Accounting::MOST_JOBS_NAMED)}" if left.any?
    end
  end
end
