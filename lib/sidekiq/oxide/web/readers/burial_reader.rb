# frozen_string_literal: true

require_relative "../../core/set_scan"

module Sidekiq
  module Oxide
    module Web
      module Readers
        # Finds the recovered jobs that are dead. A recovery returns each to its queue, and the next worker buries it.
        class BurialReader
          PATTERN = '*"error_class":"Sidekiq::Oxide::*'
          ERRORS = [JobInterrupted, PoisonPill].map(&:name).freeze
          MOST_SCAN_STEPS = 20
          # The two times are by the clocks of different hosts.
          CLOCK_ERROR = 5

          # The job's dead entry, if it was buried after that recovery.
          def entry(job, recovery) = entries[job["jid"]]&.then { _1 if _1.score > recovery["at"] - CLOCK_ERROR }

          def count(recovery) = recovery["jobs"].count { entry(_1, recovery) }

          private

          def entries = @entries ||= scan.select { ERRORS.include?(_1["error_class"]) }.to_h { [_1.jid, _1] }

          def scan
            matches = Core::SetScan.matches("dead", PATTERN, most_steps: MOST_SCAN_STEPS)
            matches.map { |entry, score| Sidekiq::SortedEntry.new(nil, score, entry) }
          end
        end
      end
    end
  end
end
