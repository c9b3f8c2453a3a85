# frozen_string_literal: true

require_relative "../attempt"
require_relative "../progress"

module Sidekiq
  module Oxide
    module History
      # An Attempt, and what is kept of its job.
      Record = Data.define(:attempt, :job) do
        # `src/features/history/record.rs` has the form. Nil for a line that this version cannot read.
        def self.parse(line)
          outcome, at, micros, worker, details, job = line.split("\t", 6)
          details = JSON.parse(details.to_s, symbolize_names: true)
          of(JSON.parse(job.to_s), outcome.to_sym, Time.at(0, at.to_i, :millisecond),
             duration: (micros.to_i / 1e6 unless micros.empty?), worker: (worker unless worker.empty?), **details,
             progress: details[:progress]&.then { Progress.new(*_1) })
        rescue JSON::ParserError
          nil
        end

        # A successor can end before the attempt that has pushed it.
        def began_at = attempt.at - attempt.duration.to_f

        def self.of(job, outcome, at, **details)
          fields = Attempt.members.to_h { [_1, details[_1]] }
          new(Attempt.new(**fields, outcome:, at:, jid: job["jid"]), job)
        end
      end
    end
  end
end
