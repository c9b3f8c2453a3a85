# frozen_string_literal: true

require "sidekiq/api"

require_relative "../limits/waiting_jobs"

module Sidekiq
  module Oxide
    module Patches
      # What Sidekiq's API deletes, and so its Web UI, gives up its unique lock.
      # Clearing a queue deletes its waiting jobs too.
      module Api
        PAGE = 500

        class << self
          def patches
            { Sidekiq::Queue => Queue, Sidekiq::JobRecord => JobRecord, Sidekiq::JobSet => JobSet,
              Sidekiq::DeadSet => DeadSet }
          end

          def release(payloads) = (UniqueLock.release(payloads) if ClientMiddleware.installed?)

          def any_lock? = ClientMiddleware.installed? && Sidekiq.redis { _1.call("EXISTS", UniqueLock::ANY) } == 1

          # The block removes a page of jobs. Each lock ends after its job, so a push in between leaves none behind.
          def remove_with_locks(size, &) = size.fdiv(PAGE).ceil.times { release(Sidekiq.redis(&).to_a) }
        end

        module Queue
          def clear
            Api.remove_with_locks(size) { _1.call("RPOP", "queue:#{name}", PAGE) } if Api.any_lock?
            super.tap { WaitingJobs.delete(name, UniqueLock::KEY) { Api.release(_1) } if ClientMiddleware.installed? }
          end
          alias 💣 clear # rubocop:disable Naming/AsciiIdentifiers, Naming/MethodName -- Sidekiq's name.
        end

        module JobRecord
          def delete = super.tap { |deleted| Api.release([value]) if deleted }
        end

        module JobSet
          def clear
            may_have_locks = name != "dead" && Api.any_lock?
            Api.remove_with_locks(size) { _1.call("ZPOPMIN", name, PAGE).map(&:first) } if may_have_locks
            super
          end
          alias 💣 clear # rubocop:disable Naming/AsciiIdentifiers, Naming/MethodName -- Sidekiq's name.

          def delete_by_value(name, value) = super.tap { |count| Api.release([value]) unless count in 0 | false | nil }

          def delete_by_jid(score, jid)
            entries = Api.any_lock? ? fetch(score, jid) : []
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
