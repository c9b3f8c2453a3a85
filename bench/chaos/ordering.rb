# frozen_string_literal: true

module ChaosRun
  # Has a client commit orders through the outbox all through the run, and checks that each was charged.
  module Ordering
    # One worker sweeps. The others are spared Active Record, and boot in half the time.
    SWEEPER = 1

    private

    def start_ordering
      @orderer = start_script("ChaosRun::Orders.then { [_1.connect, _1.migrate, note('migrated'), _1.run].last }", setup: app)
      eventually(60) { events("migrated").any? || (raise @orderer.log unless @orderer.alive?) }
    end

    # Between a commit and its push. `orders.rb` has the other side.
    def kill_at_commit(_)
      request = write("crash-at-commit", "")
      eventually(60) { !File.exist?(request) || (raise @orderer.log unless @orderer.alive?) }
    end

    def stop_ordering
      write("stop-ordering", "")
      finish(@orderer)
    end

    def check_orders(journal)
      committed, charged = journal.values_at("committed", "charged")
      interrupted = entries("dead").select { _1["error_class"] == "Sidekiq::Oxide::JobInterrupted" }.map { _1["args"].first }
      report "  orders committed with their jobs", figure(committed.size)
      forbid "committed, and lost", committed.keys - charged.keys - interrupted
      forbid "charged without a commit", charged.keys - committed.keys
      forbid("charged twice despite rerun: false", charged.select { |order, times| times.size > 1 && order[/\d+/].to_i.even? }.to_a)
    end
  end
end
