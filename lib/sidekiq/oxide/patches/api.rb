# frozen_string_literal: true

require "sidekiq/api"

require_relative "../limits/waiting_jobs"
require_relative "../server/burial"

module Sidekiq
  module Oxide
    module Patches
      # What Sidekiq's API deletes, and so its Web UI, gives up its unique lock, and is dead to its batch.
      # Clearing a queue deletes its waiting and held jobs too, and a queue can be paused.
      module Api
        # Each of these jobs may be of another batch.
        PAGE = 100
        # Of those pushed during a `clear`, which a fast producer would otherwise keep going for ever.
        MOST_LATE_JOBS = 50_000
        # What the keys that we add to a job begin with.
        OWN_KEYS = "oxide_"
        CLEAR = RedisScript.new(Native::CLEAR_SCRIPT)
        FORGET_EMPTY_QUEUE = RedisScript.new(<<~LUA)
          if redis.call('EXISTS', KEYS[1]) == 0 then redis.call('SREM', KEYS[2], ARGV[1]) end
        LUA

        class << self
          def patches
            { Sidekiq::Queue => Queue, Sidekiq::JobRecord => JobRecord, Sidekiq::JobSet => JobSet,
              Sidekiq::DeadSet => DeadSet }
          end

          def release(payloads)
            return unless ClientMiddleware.installed?

            Push.release(payloads.filter_map { |payload| Burial.parse(payload) if payload.b.include?(OWN_KEYS) })
          end

          def any_to_release?
            signs = [UniqueLock::ANY, RedisBatchStore::INDEXES[:open]]
            ClientMiddleware.installed? && Sidekiq.redis { _1.call("EXISTS", *signs) }.positive?
          end

          # Sidekiq's own `clear` would delete a job that is pushed meanwhile, and leave its lock.
          def clear_in_pages(key, kind, size)
            began = Sidekiq.redis { _1.call("TIME") }.then { |seconds, micros| seconds.to_i + (micros.to_i / 1e6) }
            left = size + MOST_LATE_JOBS
            while left.positive?
              removed, has_more = CLEAR.call([key, kind, PAGE, began])
              left = has_more.zero? ? 0 : left - removed
            end
          end
        end

        module Queue
          def clear
            if Api.any_to_release?
              Api.clear_in_pages("queue:#{name}", "list", size)
              FORGET_EMPTY_QUEUE.call([name], keys: ["queue:#{name}", "queues"])
            else
              super
            end
            WaitingJobs.delete(name, OWN_KEYS) { Api.release(_1) } if ClientMiddleware.installed?
            true
          end
          alias 💣 clear # rubocop:disable Naming/AsciiIdentifiers, Naming/MethodName -- Sidekiq's name.

          # Stock's is always false. Where Sidekiq Pro or another gem has these methods, theirs win.
          def paused? = super || (ClientMiddleware.installed? && PausedQueues.include?(name))

          def pause! = defined?(super) ? super : Oxide.pause(name)

          def unpause! = defined?(super) ? super : Oxide.resume(name)
        end

        module JobRecord
          def delete = super.tap { |deleted| Api.release([value]) if deleted }
        end

        module JobSet
          def clear
            return super if name == "dead" || !Api.any_to_release?

            Api.clear_in_pages(name, "zset", size)
            true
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
