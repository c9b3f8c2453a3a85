# frozen_string_literal: true

require "sidekiq/api"

require_relative "../core/patches/beneath"
require_relative "../limits/waiting_jobs"
require_relative "../queued_jobs"

module Sidekiq
  module Oxide
    module Ending
      # Each way in which Sidekiq's API, and so its Web UI, removes a job goes through Ending.
      module ApiPatches
        class << self
          def install
            set = Sidekiq::JobSet
            patches = [[Sidekiq::Queue, Queue], [Sidekiq::JobRecord, JobRecord], [set, JobSet],
                       [Sidekiq::DeadSet, DeadSet]]
            patches << (set.method_defined?(:remove_job) ? [set, Taking] : [SortedEntry, OwnTaking])
            patches << [set, Popping] if set.method_defined?(:pop_each)
            patches.each { |owner, patch| Core::Patches::Beneath.apply(owner, patch) }
          end

          # A record that was made from a hash has no payload to look for.
          def handles?(payload) = Core::Setup.active? && payload.is_a?(String)
        end

        module Queue
          def each = super { |record| Visit.around(record, record) { yield record } }

          def clear
            return super unless Core::Setup.active?

            Ending.clear_queue(name)
            Limits::WaitingJobs.delete(name)
            true
          end
        end

        module JobRecord
          def delete
            return super unless ApiPatches.handles?(value)

            later = @oxide_visit&.postpones?(value)
            listed = QueuedJobs.new(queue.to_s).remove_listed(value, later:)
            listed || QueuedJobs.of(queue.to_s)&.remove(value, @oxide_list, later:) || false
          end
        end

        # Sidekiq's `each` goes by `@_size` to skip no entry while some are removed.
        module JobSet
          def clear
            return super unless Core::Setup.active?

            Ending.clear_set(name)
            true
          end
          alias 💣 clear # rubocop:disable Naming/AsciiIdentifiers, Naming/MethodName -- Sidekiq's name.

          def each = super { |entry| Visit.around(entry, self) { yield entry } }

          def scan(*) = block_given? ? super { |entry| Visit.around(entry, self) { yield entry } } : super

          def schedule(timestamp, job)
            pool = Sidekiq.redis_pool
            is_copy = Core::Setup.active? && job.is_a?(Hash) && Copies.copy?(job, job.keys, Core::Push.sink_for(pool))
            return super unless is_copy

            copies = Copies.mark([job.dup])
            super(timestamp, copies.first).tap { Copies.tell_redis(copies, pool) }
          end

          def delete_by_value(name, value)
            ApiPatches.handles?(value) ? oxide_delete(name, value) : super
          end

          def delete_by_jid(score, jid)
            value = fetch(score, jid).first&.value if jid
            ApiPatches.handles?(value) ? oxide_delete(name, value) : super
          end

          private

          def oxide_delete(name, value)
            Ending.remove_entry(name, value, later: @oxide_visit&.postpones?(value)).tap { @_size -= 1 }
          end
        end

        module Popping
          def pop_each(&)
            return super unless Core::Setup.active?

            size.times { break unless Ending.pop_entry(name, &) }
          end
        end

        # What `retry`, `add_to_queue` and `kill` begin with. Sidekiq's own removes all entries that have the same
        # score, as a scheduler's claimed ones do, and then puts the others back.
        module Taking
          def remove_job(entry, &)
            return super unless ApiPatches.handles?(entry.value)

            @_size -= 1 if Ending.take_entry(name, entry.value, &)
          end
        end

        # The same, for a Sidekiq that has it on the entry.
        module OwnTaking
          private

          def remove_job(&) = ApiPatches.handles?(value) ? Ending.take_entry(parent.name, value, &) : super
        end

        module DeadSet
          # First, since a death handler may push the job again.
          def kill(message, *)
            Ending.killed(message) if ApiPatches.handles?(message)
            super
          end
        end
      end
    end
  end
end
