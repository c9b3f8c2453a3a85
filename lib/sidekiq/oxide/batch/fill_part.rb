# frozen_string_literal: true

require_relative "../job_waiter/tracking"

module Sidekiq
  module Oxide
    class Batch
      # As much of a `jobs` block as one short script can apply. It is the sink of the block's pushes.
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
          @listening = []
          @bytes = 0
        end

        def open(definition) = tap { @definitions << definition }

        def add(bid, jobs) = tap { @jobs[bid] = jobs.map { _1.slice(*KEPT_OF_A_JOB) } }

        # Which jobs are written is known only when the part is applied, so it takes the push's listeners over.
        def take(push)
          @writes = Core::Push::Recording.new.tap { _1.take(push) }.writes
          @bytes = @writes.sum { _1.last.to_s.bytesize }
          @listening << [push.listeners.slice!(0..), @jobs.values.flatten]
        end

        def redis? = false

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
          # A block may have millions of pushes, nearly all with the same listeners.
          other.listening.each do |listeners, jobs|
            @listening.dig(-1, 0) == listeners ? @listening.last.last.concat(jobs) : @listening << [listeners, jobs]
          end
          @bytes += other.bytes
        end

        # `dropped` is as for Core::Push.tell.
        def note_written(dropped)
          @definitions.each { |definition| definition.stored = true }
          @listening.each { |listeners, jobs| Core::Push.tell(listeners, jobs, dropped) }
        end

        protected

        attr_reader :listening, :bytes
      end
      private_constant :FillPart
    end
  end
end
