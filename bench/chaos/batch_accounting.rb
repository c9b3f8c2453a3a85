# frozen_string_literal: true

require_relative "batch_history"

module ChaosRun
  # Checks the callbacks of every batch whose fill returned, or of which a job has started.
  module BatchAccounting
    private

    def check_batches(journal)
      histories = batch_histories(journal)
      report "  nested batches", figure(histories.size)
      forbid "called back early", histories.select(&:called_back_early?)
      forbid "with a callback queued twice", histories.select(&:queued_twice?)
      forbid "never called back", histories.select(&:never_called_back?).reject(&:never_made?)
      forbid "left open", redis.call("ZRANGE", "oxide:v1:batches:open", 0, -1)
    end

    def batch_histories(journal)
      dead = entries("dead").select { _1.key?("oxide_batch") }.map { _1["args"].first }
      roots = journal["filled"].keys | journal["start"].keys.grep(String).map { BatchTree.root(_1[%r{[^/]+}]) }
      roots.flat_map { [_1, *BatchTree.below(_1)] }.map { BatchHistory.new(path: _1, journal:, dead:, timeline: @timeline) }
    end
  end
end
