# frozen_string_literal: true

module Sidekiq
  module Oxide
    class Sizing < Core::ServerPart
      # One capsule's processors, whose number follows its size.
      class Crew
        PAUSE_AFTER_REFUSAL = 60

        def initialize(manager, native, index)
          @manager = manager
          @native = native
          @index = index
          @needed = @concurrency = manager.capsule.concurrency
          @lock = Mutex.new
          @closed = false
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

          @lock.synchronize { @manager.add_processor until @closed || count >= @needed }
        rescue ThreadError, NoMemoryError => e
          @refused_at = Core::Clock.monotonic
          Core::Report.warn("the #{@manager.capsule.name} capsule cannot have more than #{count} threads: #{e.message}")
        end

        # A processor calls this between two jobs. Ending it at any other time would tell an iterable job to stop.
        def retire_if_spare(processor)
          return if count <= @needed

          @lock.synchronize do
            next if @closed || count <= @needed

            @shrunk_at = Core::Clock.monotonic if count > @concurrency
            @manager.retire_processor(processor)
          end
        end

        # Whether it has had more threads than Sidekiq's `concurrency` at some time since then.
        def enlarged_since?(time) = count > @concurrency || @shrunk_at >= time

        # Sidekiq is about to go through its processors, without its lock.
        def close = @lock.synchronize { @closed = true }

        private

        def count = @manager.processor_count
      end
    end
  end
end
