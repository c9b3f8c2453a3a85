# frozen_string_literal: true

module Sidekiq
  module Oxide
    class JobWaiter
      # The waiters' keys, on connections that are not Sidekiq's.
      module RedisStore
        # How long the sign lasts that a job was tracked.
        TRACKED_SECONDS = 7 * 86_400

        class << self
          def notify(key, entry, ttl) = Core::Instance.current.with_pool { Native::Waiter.notify(_1, key, entry, ttl) }

          def collect(key, cursor, wanted, deadline)
            Core::Instance.current.with_pool do |pool|
              Native::Waiter.collect(pool, key, cursor, wanted, deadline - Core::Clock.monotonic)
            end
          end

          def delete_waiter(key) = Core::Instance.current.with_pool { Native::Waiter.delete(_1, key) }

          def over?(deadline) = Core::Clock.monotonic >= deadline

          def check_pool(pool)
            own = Core::Compat.own_redis_pool(Sidekiq.default_configuration)
            Core::PushScope.refuse_other_redis(Tracking::METHOD, pool, own)
          end

          # Clearing a queue looks at each job only while there is a sign that one may have a tie.
          def note_tracking
            Sidekiq.redis { _1.call("SET", Native::Keys::ANY_TRACKED, 1, "EX", TRACKED_SECONDS) }
          rescue RedisClient::Error
            # The pushes that follow raise this, unless they are kept.
            nil
          end
        end
      end
      private_constant :RedisStore
    end
  end
end
