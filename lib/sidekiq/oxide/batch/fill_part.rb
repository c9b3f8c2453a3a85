# frozen_string_literal: true

require_relative "../job_waiter/tracking"

module Sidekiq
  module Oxide
    class Batch
      # As much of a `jobs` block as one short script can apply.
      class FillPart
        # Jobs are added this many at a time, at most.
        SLICE = 100
        FULL_AT_JOBS = 400
        FULL_AT_BYTES = 500_000
        # Storing a batch costs Redis as much as this many jobs.
        JOBS_PER_OPENING = 20
        KEPT_OF_A_JOB = ["jid", "queue", "class", "wrapped", "at", JobWaiter::Tracking::KEY].freeze

        # The definitions of the batches that it opens; what is kept of its jobs, by bid; and their recorded writes.
        attr_reader :definitions, :jobs, :writes

        def initialize
          @definitions = []
          @jobs = {}
          @writes = []
          @tracked = []
          @bytes = 0
        end

        def open(definition) = tap { @definitions << definition }

        def add(bid, jobs, trackers, writes, bytes = 0)
          @jobs[bid] = jobs.map { _1.slice(*KEPT_OF_A_JOB) }
          @tracked << [@jobs[bid].dup, trackers.dup] if trackers.any?
          @writes = writes
          @bytes = bytes
          self
        end

        def size = @jobs.each_value.sum(&:size)

        def room?
          callbacks = @definitions.map(&:callbacks)
          work = size + callbacks.sum { JOBS_PER_OPENING + _1.size }
          work < FULL_AT_JOBS && @bytes + callbacks.sum(&:bytes) < FULL_AT_BYTES
        end

        def absorb(other)
          @definitions.concat(other.definitions)
          @jobs.merge!(other.jobs) { |_bid, own, others| own.concat(others) }
          @writes.concat(other.writes)
          @tracked.concat(other.tracked)
          @bytes += other.bytes
        end

        # Does what Push does once jobs are written. `holders` has, by jid, who holds the lock of each that was not.
        def note_written(holders)
          @definitions.each { |definition| definition.stored = true }
          written, dropped = @jobs.values.flatten.partition { |job| !holders.key?(job["jid"]) }
          dropped.each { |job| Unique::PushStep.drop(job, holders[job["jid"]]) }
          @tracked.each { |jobs, trackers| JobWaiter::Tracking.follow(jobs.select { _1["jid"] }, trackers) }
          written.group_by { _1["wrapped"] || _1["class"] }.each_value { Core::Push.count(_1) }
        end

        protected

        attr_reader :tracked, :bytes
      end
      private_constant :FillPart
    end
  end
end
