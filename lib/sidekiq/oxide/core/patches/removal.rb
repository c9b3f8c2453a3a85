# frozen_string_literal: true

require "sidekiq/api"

require_relative "beneath"
require_relative "../../ending"
require_relative "../../limits/waiting_jobs"
require_relative "../../operator_retry"
require_relative "../../queued_jobs"

module Sidekiq
  module Oxide
    module Core
      module Patches
        # Each way in which Sidekiq's API, and so its Web UI, removes a job goes through Ending. See Beneath.
        module Removal
          class << self
            def patches
              all = [[Sidekiq::Queue, Queue], [Sidekiq::JobRecord, JobRecord], [Sidekiq::JobSet, JobSet],
                     [Sidekiq::DeadSet, DeadSet], [SortedEntry, Retrying]]
              all << [Sidekiq::JobSet, Popping] if Sidekiq::JobSet.method_defined?(:pop_each)
              all << (if Sidekiq::JobSet.method_defined?(:remove_job)
                        [Sidekiq::JobSet,
                         Taking]
                      else
                        [SortedEntry, OwnTaking]
                      end)
            end

            # A record that was made from a hash has no payload to look for.
            def handles?(payload) = ClientMiddleware.installed? && payload.is_a?(String)

            def failed_jobs?(set) = ClientMiddleware.installed? && %w[retry dead].include?(set.name)
          end

          module Queue
            def each = super { |record| Ending::Visit.around(record, record) { yield record } }

            def clear
              return super unless ClientMiddleware.installed?

              Ending.clear_queue(name)
              Limits::WaitingJobs.delete(name)
              true
            end
          end

          module JobRecord
            def delete
              return super unless Removal.handles?(value)

              later = @oxide_visit&.postpones?(value)
              listed = Ending.tied?(value) ? QueuedJobs.new(queue.to_s).remove_listed(value, later:) : super
              listed || QueuedJobs.of(queue.to_s)&.remove(value, @oxide_list, later:) || false
            end
          end

          # Sidekiq's `each` goes by `@_size` to skip no entry while some are removed.
          module JobSet
            def clear
              return super unless ClientMiddleware.installed?

              Ending.clear_set(name)
              true
            end
            alias 💣 clear # rubocop:disable Naming/AsciiIdentifiers, Naming/MethodName -- Sidekiq's name.

            def each = super { |entry| Ending::Visit.around(entry, self) { yield entry } }

            def scan(*) = block_given? ? super { |entry| Ending::Visit.around(entry, self) { yield entry } } : super

            def schedule(timestamp, job)
              is_ours = ClientMiddleware.installed? && job.is_a?(Hash)
              copies = Ending::Copies.among([job.dup], Sidekiq.redis_pool, Execution.current) if is_ours
              Ending::Copies.note(copies, Sidekiq.redis_pool) { super(timestamp, copies&.first || job) }
            end

            def delete_by_value(name, value)
              Removal.handles?(value) ? oxide_delete(name, value) : super
            end

            def delete_by_jid(score, jid)
              value = fetch(score, jid).first&.value if jid
              Removal.handles?(value) ? oxide_delete(name, value) : super
            end

            private

            def oxide_delete(name, value)
              Ending.remove_entry(name, value, later: @oxide_visit&.postpones?(value)).tap { @_size -= 1 }
            end
          end

          module Popping
            def pop_each(&)
              return super unless ClientMiddleware.installed?

              size.times { break unless Ending.pop_entry(name, &) }
            end

            def retry_all
              return super unless Removal.failed_jobs?(self)

              operator = OperatorRetry.new
              client = Sidekiq::Client.new
              pop_each { |entry, _score| client.push(operator.retried(Sidekiq.load_json(entry))) }
            end
          end

          module Retrying
            def retry = Removal.failed_jobs?(parent) ? oxide_push_as(:retried) : super

            def add_to_queue = Removal.failed_jobs?(parent) ? oxide_push_as(:overruled) : super

            private

            def oxide_push_as(change)
              operator = OperatorRetry.new
              remove_job { |entry| Sidekiq::Client.push(operator.public_send(change, Sidekiq.load_json(entry))) }
            end
          end

          # What `retry`, `add_to_queue` and `kill` begin with. Sidekiq's own removes all entries that have the same
          # score, as a scheduler's claimed ones do, and then puts the others back.
          module Taking
            def remove_job(entry, &)
              return super unless Removal.handles?(entry.value)

              @_size -= 1 if Ending.take_entry(name, entry.value, &)
            end
          end

          # The same, for a Sidekiq that has it on the entry.
          module OwnTaking
            private

            def remove_job(&) = Removal.handles?(value) ? Ending.take_entry(parent.name, value, &) : super
          end

          module DeadSet
            # First, since a death handler may push the job again.
            def kill(message, *)
              Ending.killed(message) if Removal.handles?(message)
              super
            end
          end
        end
      end
    end
  end
end
