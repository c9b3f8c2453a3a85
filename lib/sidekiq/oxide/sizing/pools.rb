# frozen_string_literal: true

module Sidekiq
  module Oxide
    class Sizing < Core::ServerPart
      # The app's connection pools. They are sized for Sidekiq's `concurrency`, and are never enlarged, since their
      # servers may take no more. So a capsule stops growing when they run short. But jobs that already run may yet all
      # ask at once, and then they wait in turn.
      class Pools
        # A checkout that takes this long has found no free connection.
        SHORTEST_WAIT = 0.02
        # Jobs that each have a connection and need a second would wait for ever.
        LONGEST_STANDSTILL = 300

        def initialize(crews)
          @crews = crews
          @checkouts = {}.compare_by_identity
          @served_at = ObjectSpace::WeakMap.new
          @database_pools = Hash.new { |all, capsule| all[capsule] = ObjectSpace::WeakMap.new }.compare_by_identity
        end

        # The block takes a connection from the pool, or raises this error.
        def checkout(pool, timeout_error)
          began = tried = @checkouts[Thread.current] = Core::Clock.monotonic
          @database_pools[Thread.current[:sidekiq_capsule]][pool] = true unless pool.is_a?(::ConnectionPool)
          begin
            yield.tap { @served_at[pool] = Core::Clock.monotonic }
          rescue timeout_error
            raise unless waits_on?(pool, began, tried)

            tried = Core::Clock.monotonic
            retry
          end
        ensure
          @checkouts.delete(Thread.current)
        end

        # A thread of no capsule may be a job's own, so it counts for each.
        def waiting_in(capsule)
          latest = Core::Clock.monotonic - SHORTEST_WAIT
          @checkouts.to_a.count { |thread, began| began <= latest && [capsule, nil].include?(thread[:sidekiq_capsule]) }
        end

        # A pool of one is left out: the thread that booted the app may keep its connection for good.
        def any_full_in?(capsule)
          @database_pools[capsule].keys.any? do |pool|
            next if pool.discarded?

            size, busy = pool.stat.values_at(:size, :busy)
            size && size > 1 && busy >= size
          end
        end

        # A processor calls this after each job. Without Rails' executor, or outside it, a thread keeps the connection
        # that it has leased. The capsule's other threads would then wait for it in vain, even while this one is parked.
        def release_leases(capsule)
          @database_pools[capsule].keys.each do |pool| # rubocop:disable Style/HashEachMethods -- Other threads add to it.
            connection = pool.active_connection? unless pool.discarded?
            pool.release_connection if connection && !connection.transaction_open?
          end
        end

        private

        # The connection_pool gem masks interrupts while it waits, so those must be looked for.
        def waits_on?(pool, began, tried)
          now = Core::Clock.monotonic
          now - tried >= SHORTEST_WAIT && now - [began, *@served_at[pool]].max < LONGEST_STANDSTILL &&
            !Thread.pending_interrupt? && @crews.any? { _1.enlarged_since?(tried) }
        end
      end
    end
  end
end
