# frozen_string_literal: true

require "sidekiq/api"

require_relative "../limits/waiting_jobs"
require_relative "../server/burial"

module Sidekiq
  module Oxide
    module Patches
      # What Sidekiq's API deletes, and so its Web UI, gives up its unique lock, and is dead to its batch.
      # Clearing a queue deletes its waiting jobs too.
      module Api
        PAGE = 500
        EXTRA_PAGES = 100
        # What the keys that we add to a job begin with.
        OWN_KEYS = "oxide_"
        FORGET_EMPTY_QUEUE = "if redis.call('EXISTS', KEYS[1]) == 0 then redis.call('SREM', KEYS[2], ARGV[1]) end"

        class << self
          def patches
            { Sidekiq::Queue => Queue, Sidekiq::JobRecord => JobRecord, Sidekiq::JobSet => JobSet,
              Sidekiq::DeadSet => DeadSet }
          end

          def release(payloads) = BatchMembership.note_gone(unlock(payloads))

          # Returns what the jobs' batches need to be told.
          def unlock(payloads)
            return [] unless ClientMiddleware.installed?

            jobs = payloads.filter_map { |payload| Burial.parse(payload) if payload.b.include?(OWN_KEYS) }
            UniqueLock.release(jobs)
            jobs.map { _1.slice(BatchMembership::KEY, BatchMembership::CALLBACK) }.reject(&:empty?)
          end

          def any_to_release?
            signs = [UniqueLock::ANY, RedisBatchStore::INDEXES[:open]]
            ClientMiddleware.installed? && Sidekiq.redis { _1.call("EXISTS", *signs) }.positive?
          end

          # Yields the pages that the command removes, and returns whether it reached the last. Each lock ends after its
          # job, so a push in between leaves none behind. Sidekiq's own `clear` would delete such a push unseen.
          def remove_in_pages(size, *command)
            ((size / PAGE) + EXTRA_PAGES).times.any? do
              page = Sidekiq.redis { _1.call(*command, PAGE) }.to_a
              yield page
              page.size < PAGE
            end
          end
        end

        module Queue
          def clear
            gone = []
            unlock = ->(payloads) { gone.concat(Api.unlock(payloads)) }
            emptied = Api.any_to_release? && Api.remove_in_pages(size, "RPOP", "queue:#{name}", &unlock)
            emptied ? Sidekiq.redis { _1.call("EVAL", FORGET_EMPTY_QUEUE, 2, "queue:#{name}", "queues", name) } : super
            WaitingJobs.delete(name, OWN_KEYS, &unlock) if ClientMiddleware.installed?
            true
          ensure
            # Last, since a batch's callbacks may go to this very queue.
            BatchMembership.note_gone(gone)
          end
          alias 💣 clear # rubocop:disable Naming/AsciiIdentifiers, Naming/MethodName -- Sidekiq's name.
        end

        module JobRecord
          def delete = super.tap { |deleted| Api.release([value]) if deleted }
        end

        module JobSet
          def clear
            must_look = name != "dead" && Api.any_to_release?
            (must_look && Api.remove_in_pages(size, "ZPOPMIN", name) { Api.release(_1.map(&:first)) }) || super
          end
          alias 💣 clear # rubocop:disable Naming/AsciiIdentifiers, Naming/MethodName -- Sidekiq's name.

          def delete_by_value(name, value) = super.tap { |count| Api.release([value]) unless count in 0 | false | nil }

          def delete_by_jid(score, jid)
            entries = Api.any_to_release? ? fetch(score, jid) : []
            super.tap { |count| Api.release(entries.first(1).map(&:value)) if count == 1 }
          end

          def delete(score, jid) = delete_by_jid(score, jid)
        end

        module DeadSet
          # First, since a death handler may push the job again.
          def kill(message, *)
            Api.release([message.to_s])
            super
          end
        end
      end
    end
  end
end
