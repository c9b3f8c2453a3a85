# frozen_string_literal: true

require_relative "memory_batch"
require_relative "memory_fill"

module Sidekiq
  module Oxide
    class Batch
      # Stands in for Redis under Sidekiq::Testing. The oldest batches make room for new ones.
      module MemoryStore
        MOST_BATCHES = 100_000

        @batches = {}
        @due = []
        @lock = ::Monitor.new

        class << self
          def new_fill(root) = MemoryFill.new(root)

          def find(bid) = @batches[bid]

          def create(bid:, fields:, callbacks:)
            fields = fields.each_slice(2).to_h
            parent = find(fields["parent"])
            parent&.steps&.store(bid, MemoryBatch::UNRUN)
            parent&.count("children", 1)
            @batches.shift if @batches.size >= MOST_BATCHES
            batch = @batches[bid] = MemoryBatch.new(bid, fields, @due)
            callbacks.each { |event, jobs| jobs.each { |job| batch.add_callback(event, job) } }
            batch
          end

          # Pushes the callbacks that the block makes due. Under `inline!` they run here, and so must find it done.
          def change(&)
            result, due = @lock.synchronize { [yield, @due.slice!(0..)] }
            errors = JobsBlock.outside { due.filter_map { |payload| error_of_push(payload) } }
            errors.any? ? raise(errors.first) : result
          end

          def read(bid)
            batch = find(bid) or return
            batch.fields.merge("pending" => batch.jobs.size, "failures" => failed_jids(bid, only_dead: false).size)
          end

          def failed_jids(bid, only_dead:)
            least = only_dead ? MemoryBatch::DEAD : MemoryBatch::RETRYING
            find(bid)&.jobs.to_h.select { |_jid, state| state >= least }.keys
          end

          def pending?(bid, jid) = find(bid)&.jobs&.key?(jid) || false

          def invalid?(bid, jid) = find(bid)&.invalid&.include?(jid) || false

          def update(bid, fields) = fetch(bid).fields.update(fields)

          def add_callback(bid, entry) = change { fetch(bid).add_callback(*entry).tap { fetch(bid).advance } }

          def invalidate(bid, jids) = fetch(bid).invalid.concat(jids)

          def delete(bid)
            change do
              parent = fetch(bid).parent
              next update(bid, "deleted" => "1") if parent && fetch(bid).fields["success_at"]

              @batches.delete(bid)
              next unless parent&.steps&.key?(bid)

              parent.note_death
              parent.set_step(bid, MemoryBatch::DEAD)
            end
          end

          def deleted?(bid) = find(bid).nil? || find(bid).fields.key?("deleted")

          def note_progress(progress)
            change do
              progress.each do |kind, member, state|
                bid, jid = member.split(":", 2)
                find(bid)&.note_progress(kind, jid, state)
              end
            end
          end

          # No job runs while a test waits.
          def over?(_deadline) = true

          def count(index) = enum_for(:each_bid, index).count

          def each_bid(index)
            @batches.values.reverse_each do |batch|
              fields = batch.fields
              yield batch.bid if index == :open ? !fields["finish_at"] : fields["death_at"] && !fields["success_at"]
            end
          end

          private

          # A callback that raises must not keep the others from running.
          def error_of_push(payload)
            Sidekiq::Client.new.send(:raw_push, [Sidekiq.load_json(payload)])
            nil
          rescue StandardError => e
            e
          end

          def fetch(bid) = find(bid) || raise(Batch::NoSuchBatch.of(bid))
        end
      end
    end
  end
end
