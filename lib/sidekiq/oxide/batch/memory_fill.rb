# frozen_string_literal: true

module Sidekiq
  module Oxide
    class Batch
      # Takes the parts of an outermost `jobs` block to the store in memory, and their jobs to Sidekiq::Testing.
      class MemoryFill
        attr_reader :dropped, :lock
        attr_writer :has_gap

        def initialize(root)
          @root = root
          @lock = ::Monitor.new
          @opened = []
          @dropped = []
          @caller = MemoryStore.find(Membership.current&.first)
        end

        # The block is Sidekiq's own write of jobs. It gets copies, since the app may change the arguments meanwhile.
        def part_for(bid, jobs, _pool, trackers, &write)
          writes = Sidekiq.load_json(Sidekiq.dump_json(jobs)).map { |job| [bid, job, trackers.dup, write] }
          FillPart.new.add(bid, jobs, [], writes)
        end

        def stream(parts)
          refuse_finished_root if @opened.empty? && @root.stored?
          parts.flat_map(&:definitions).each { |definition| MemoryStore.change { open_batch(definition) } }
          parts.flat_map(&:writes).each { |bid, job, trackers, write| push(bid, job, trackers, &write) }
        end

        # Under `inline!`, a job's error is raised last, so that the batch first goes on as it would in production.
        def finish(parts)
          raise Error, "Batch #{@root.bid} lacks jobs: an error was rescued after a flush" if @has_gap

          stream(parts)
          close { MemoryBatch::SUCCEEDED }
          raise @job_error if @job_error
        end

        def abandon
          close do |batch|
            is_root = batch.bid == @root.bid
            batch.note_unfilled unless is_root && by_member?
            next MemoryBatch::SUCCEEDED if !is_root || by_member?

            batch.note_death
            MemoryBatch::DEAD
          end
        end

        private

        def by_member? = Enumerator.produce(@caller, &:parent).take_while(&:itself).any? { _1.bid == @root.bid }

        def refuse_finished_root
          fields = Store.read(@root.bid)
          raise Batch::Immutable.of(@root.bid) if fields["success_at"] || (fields["finish_at"] && !by_member?)
        end

        def open_batch(definition)
          batch = MemoryStore.find(definition.bid) || MemoryStore.create(**definition.opening)
          definition.stored = true
          batch.steps[self] = MemoryBatch::UNRUN
          batch.advance
          @opened << batch
        end

        def push(bid, job, trackers)
          jid = job["jid"]
          if Core::Push.any_unique?([job]) && Unique::PushStep.without_duplicates_in_tests([job]).empty?
            return @dropped << jid
          end

          MemoryStore.find(bid)&.tap { _1.count("total", 1) }&.jobs&.store(jid.to_s, MemoryBatch::UNRUN)
          JobWaiter::Tracking.follow([job], trackers)
          yield [job]
        rescue StandardError => e
          @job_error ||= e
        end

        # The block gives the state in which each batch's step ends.
        def close
          MemoryStore.change { @opened.slice!(0..).reverse_each { |batch| batch.set_step(self, yield(batch)) } }
        end
      end
      private_constant :MemoryFill
    end
  end
end
