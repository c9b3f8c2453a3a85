# frozen_string_literal: true

module Sidekiq
  module Oxide
    class Batch
      # What a thread adds to a `jobs` block. In the end each joins a block, leaves as if there had been none, or is
      # dropped with a block that has raised.
      module Additions
        # One push. The block is Sidekiq's own write of the jobs.
        class Jobs
          attr_reader :thread

          def initialize(jobs, pool, trackers, &write)
            @thread = Thread.current
            @jobs = jobs
            @pool = pool
            @trackers = trackers
            @write = write
          end

          def size = @jobs.size

          # The app may change the arguments once its push has returned.
          def kept = tap { @jobs = Sidekiq.load_json(Sidekiq.dump_json(@jobs)) }

          def join(block)
            block.note_queue(@jobs.first["queue"].to_s)
            @jobs.each { |job| Membership.mark(job, block.bid) }
            slices = @jobs.each_slice(FillPart::SLICE)
            block.hold(slices.map { |slice| block.fill.part_for(block.bid, slice, @pool, @trackers, &@write) })
            block.jids&.concat(@jobs.map { _1["jid"] })
          end

          def leave
            Core::Inheritance.none { Core::Push.call(@jobs, @pool, &@write) }
            JobWaiter::Tracking.follow(@jobs.select { _1["jid"] }, @trackers)
          end

          def drop = nil

          def to_s = "#{Core::Readable.count(size, "job")} of #{@jobs.first["wrapped"] || @jobs.first["class"]}"
        end

        # A new batch whose own block has ended. `placed` has its definition, and then those of the batches below it.
        class Child
          attr_reader :thread

          def initialize(placed, parts)
            @thread = Thread.current
            @placed = placed
            @parts = parts
          end

          def size = @parts.sum(&:size)

          def kept = self

          def join(block)
            @placed.first.place_under(block.definition)
            @placed.each { |definition| definition.fill = block.fill }
            block.hold(@parts)
            block.placed.concat(@placed)
          end

          def leave
            @placed.first.leave_parent
            Core::Inheritance.none do
              fill = Store.current.new_fill(@placed.first)
              @placed.each { |definition| definition.fill = fill }
              fill.finish(@parts)
            end
          end

          def drop = @placed.each(&:take_out)

          def to_s = "batch #{@placed.first.bid}"
        end
      end
      private_constant :Additions
    end
  end
end
