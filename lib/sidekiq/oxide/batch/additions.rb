# frozen_string_literal: true

module Sidekiq
  module Oxide
    class Batch
      # What a thread adds to a `jobs` block. In the end each joins a block, leaves as if there had been none, or is
      # dropped with a block that has raised.
      module Additions
        # A push, whose later steps wait until it is known whether its jobs are members.
        class Jobs
          attr_reader :thread

          def initialize(push)
            @thread = Thread.current
            @push = push
          end

          def size = @push.jobs.size

          def kept = tap { @push = @push.copy }

          def join(block)
            jobs = @push.jobs
            block.note_queue(jobs.first["queue"].to_s)
            jobs.each { |job| Membership.mark(job, block.bid) }
            block.buffer(jobs.each_slice(FillPart::SLICE).map { block.fill.part_for(block.bid, @push.with(_1)) })
            block.jids&.concat(jobs.map { _1["jid"] })
          end

          def leave = Core::Inheritance.none { @push.deliver }

          def drop = nil

          def to_s = "#{Core::Readable.count(size, "job")} of #{Core::Payload.class_name(@push.jobs.first)}"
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
            block.buffer(@parts)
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

        # A block that has ended, of a batch which had its place already.
        class More < Child
          def initialize(definition, placed, parts)
            super(placed, parts)
            @definition = definition
          end

          def join(block)
            block.buffer(@parts)
            block.placed.concat(@placed)
          end

          def leave = Core::Inheritance.none { Store.current.new_fill(@definition).finish(@parts) }

          def to_s = "batch #{@definition.bid}"
        end
      end
      private_constant :Additions
    end
  end
end
