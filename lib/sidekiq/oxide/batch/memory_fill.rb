# frozen_string_literal: true

module Sidekiq
  module Oxide
    class Batch
      # Takes the parts of an outermost `jobs` block to the store in memory, and their jobs to Sidekiq::Testing.
      # A part's writes are here its pushes, one for each job, and this is their sink.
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

        # Under `inline!` each job runs as it is written, and whether the next is a duplicate depends on that.
        def part_for(bid, push)
          FillPart.new.add(bid, push.jobs).tap { |part| part.writes.concat(push.jobs.map { push.with([_1]).copy }) }
        end

        def take(push)
          job = push.jobs.first
          return @dropped << job["jid"] if push.dropped?(job)

          batch = MemoryStore.find(job[Membership::KEY][/[^:]*/])
          batch&.tap { _1.count("total", 1) }&.jobs&.store(job["jid"].to_s, MemoryBatch::UNRUN)
          MemoryStore.find(@root.bid)&.cancelled? ? Core::Features.end_without_ack(job, :cancelled, nil) : push.write
        rescue StandardError => e
          @job_error ||= e
        end

        def redis? = false

        def stream(parts)
          refuse_finished_root if @opened.empty? && @root.stored?
          parts.flat_map(&:definitions).each { |definition| MemoryStore.change { open_batch(definition) } }
          parts.flat_map(&:writes).each { |push| push.deliver(self) }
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
          is_over = fields["finish_at"] || fields["cancelled_at"]
          raise Batch::Immutable.of(@root.bid) if fields["success_at"] || (is_over && !by_member?)
        end

        def open_batch(definition)
          batch = MemoryStore.find(definition.bid) || MemoryStore.create(**definition.opening)
          definition.stored = true
          batch.steps[self] = MemoryBatch::UNRUN
          batch.advance
          @opened << batch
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
