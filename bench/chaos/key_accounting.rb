# frozen_string_literal: true

require_relative "key_history"
require_relative "kinds"

module ChaosRun
  # Checks the ordered keys, the debounced jobs and the cancelled batches.
  module KeyAccounting
    private

    def check_keys(histories, journal)
      check_order(histories.select { _1.kind.ordered? && _1.deaths.empty? }, journal["done"])
      check_edits(journal)
      check_cancellations(journal)
    end

    def check_order(histories, ends)
      keys = histories.group_by { _1.id % ORDERED_KEYS }.values.map { KeyHistory.new(jobs: _1, ends:, timeline: @timeline) }
      report "  ordered jobs", figure(histories.size)
      forbid "out of order", keys.flat_map(&:out_of_order)
      forbid "repeated out of turn", keys.flat_map(&:repeated_out_of_turn), &:met_failover?
    end

    # A debounced push is a plain one, which waits for no replica.
    def check_edits(journal)
      last_edits = journal["edited"].transform_values(&:max)
      missed = last_edits.select { |document, at| journal["indexed"].fetch(document, []).none? { _1 > at } }
      report "  debounced edits", "#{figure(journal["edited"].values.sum(&:size))}, in #{figure(journal["indexed"].values.sum(&:size))} runs"
      forbid("last edits missed", missed.to_a) { |_, at| @timeline.failing_over?(at) }
    end

    def check_cancellations(journal)
      names = journal["cancelled"].keys
      report "  cancelled batches", figure(names.size)
      forbid("cancelled, and yet a success", names.select { journal["success"].key?(_1) })
      forbid("cancelled, and not finished just once", names.reject { journal["queued-finish"].fetch(_1, []).uniq.one? })
    end
  end
end
