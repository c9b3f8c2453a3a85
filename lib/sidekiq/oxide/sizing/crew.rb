# frozen_string_literal: true

module Sidekiq
  module Oxide
    class Sizing < Core::ServerPart
      # One capsule's processors, of which as many work as its size needs.
      #
      # Libraries keep things for each thread and never forget them, as Logger does for `with_level`. If threads came
      # and went with the size, that would be a leak. So a spare one is parked until it is needed again.
      class Crew
        PAUSE_AFTER_REFUSAL = 60

        def initialize(manager, native, index)
          @manager = manager
          @native = native
          @index = index
          @needed = @concurrency = manager.capsule.concurrency
          @lock = Mutex.new
          @parked = 0
          @recalls = Thread::Queue.new
          @shrunk_at = @refused_at = -Float::INFINITY
        end

        # Wraps the whole life of a processor's thread.
        def serve
          @native.enlist(@index, native_id = Thread.current.native_thread_id)
          yield
        ensure
          @native.discharge(@index, native_id) if native_id
        end

        def supply(awaiting_pool, pool_is_full)
          is_refused = Core::Clock.monotonic - @refused_at < PAUSE_AFTER_REFUSAL
          @needed = @native.threads_needed(@index, awaiting_pool, pool_is_full, (count if is_refused))
          return if is_refused

          @lock.synchronize { add_one until @recalls.closed? || count >= @needed }
        rescue ThreadError, NoMemoryError => e
          @refused_at = Core::Clock.monotonic
          Core::Report.warn("the #{@manager.capsule.name} capsule cannot have more than #{count} threads: #{e.message}")
        end

        # A processor calls this between two jobs.
        def park_if_spare
          return unless count > @needed && @lock.synchronize { count_as_parked }

          native_id = Thread.current.native_thread_id
          @native.discharge(@index, native_id) if native_id
          @recalls.pop
          @native.enlist(@index, native_id)
        end

        # Whether it has had more threads than Sidekiq's `concurrency` at some time since then.
        def enlarged_since?(time) = count > @concurrency || @shrunk_at >= time

        # Sidekiq is about to go through its processors, without its lock. The parked ones wake, so that they can end.
        def close = @lock.synchronize { @recalls.close }

        private

        def count = @manager.processor_count - @parked

        def add_one
          return @manager.add_processor if @parked.zero?

          @parked -= 1
          @recalls << true
        end

        # False if the caller is needed after all.
        def count_as_parked
          return false if @recalls.closed? || count <= @needed

          @shrunk_at = Core::Clock.monotonic if count > @concurrency
          @parked += 1
          true
        end
      end
    end
  end
end
