# frozen_string_literal: true

require_relative "../core/fake_queues"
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
            parent&.children&.push(batch)
            batch.mark_cancelled if parent&.cancelled?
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
            batch.fields.merge("pending" => batch.jobs.size + batch.fields["cancelled"].to_i,
                               "failures" => failed_jids(bid, only_dead: false).size, "progress" => batch.tally)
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
              next update(bid, "deleted" => "1") if fetch(bid).fields.values_at("parent", "success_at").all?

              @batches.delete(bid).close_tally
              next unless parent&.steps&.key?(bid)

              parent.note_death
              parent.set_step(bid, MemoryBatch::DEAD)
            end
          end

          def deleted?(bid) = find(bid).nil? || find(bid).fields.key?("deleted")

          def cancel(bid)
            return false if fetch(bid).fields["success_at"]

            change do
              tree = fetch(bid).open_tree.each(&:mark_cancelled)
              tree.first.parent&.note_death
              tree.reverse_each(&:advance)
            end
            queued_members.each { |job| Core::FakeQueues.remove(job) if cancelled_job?(job) }
            true
          end

          def open_members(bid)
            fetch(bid).open_tree.each_with_object({}) do |batch, found|
              { job: batch.jobs, callback: batch.callbacks }.each do |kind, members|
                members.each { |jid, state| found["#{batch.bid}:#{jid}"] = [kind, state] if state < MemoryBatch::DEAD }
              end
            end
          end

          def each_stored_member
            yield Membership.current.join(":"), false if Membership.current
            queued_members.each { yield _1[Membership::KEY], false }
          end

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

          def queued_members = Core::FakeQueues.jobs.select { _1[Membership::KEY] }

          def cancelled_job?(job) = !job[Membership::CALLBACK] && find(job[Membership::KEY][/[^:]*/])&.cancelled?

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
