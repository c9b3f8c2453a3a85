# frozen_string_literal: true

require_relative "batch_jobs"
require_relative "jobs"
require_relative "keyed_jobs"
require_relative "orders"

module ChaosRun
  # The middleware, reloader and handlers of each worker.
  module Hooks
    class AroundJob
      def call(instance, job, _queue)
        unless instance.is_a?(Plain)
          Callback.note_queued(job)
          return yield
        end

        instance.retried = job.key?("retry_count")
        yield
        instance.after_perform
      end
    end

    class AroundPush
      def call(*) = yield
    end

    class StressingGC
      def call(*)
        GC.stress = rand < 0.02 ? 1 : false
        GC.compact if rand < 0.01
        yield
      end
    end

    class << self
      def install(config, client_middleware:, gc_stress:)
        config[:timeout] = 1
        # The dead set is evidence, so nothing may be trimmed from it.
        config[:dead_max_jobs] = 1_000_000_000
        config[:reloader] = method(:reload)
        config.error_handlers << method(:report_slowly)
        config.death_handlers.unshift(->(_job, error) { raise NotImplementedError, "in a death handler" if error.is_a?(Fatal) })
        config.server_middleware { _1.add(AroundJob) }
        config.client_middleware { _1.add(AroundPush) } if client_middleware
        stress_gc(config) if gc_stress
      end

      private

      def reload
        Thread.current[:fail_in_reloader] = false
        Thread.current[:reloaded_at] = Time.now
        yield
        raise "in the reloader" if Thread.current[:fail_in_reloader]
      end

      def report_slowly(error, _context, _config)
        return unless error.is_a?(SlowToReport)

        Journal.record("reporting", error.message)
        sleep 0.7
        Journal.record("reported", error.message)
      end

      def stress_gc(config)
        GC.auto_compact = true
        config.server_middleware { _1.prepend(StressingGC) }
      end
    end
  end
end
