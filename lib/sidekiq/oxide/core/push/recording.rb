# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      class Push
        # A sink that keeps what Sidekiq's client would write. Its owner then writes that in a script of its own,
        # such as the one that removes a due entry or closes a cron occurrence.
        class Recording
          # Stands in for the pipeline. Only a plugin's own commands get this far.
          module NoPipeline
            def self.method_missing(*) = throw(:needs_redis)

            def self.respond_to_missing?(*) = false
          end

          class << self
            # Returns the writes of the block's pushes to `pool`. `due_jid` names one that is not a new job.
            #
            # Client middleware and Active Job's callbacks may push more jobs, through clients of their own. Those too
            # must be written exactly once, so the recording is a PushScope.
            def record(pool, due_jid = nil, &) = new(pool:, due_jid:).tap { _1.open(&) }.writes

            # The push's writes, found with no connection. Nil if a plugin adds commands of its own.
            def without_redis(push) = catch(:needs_redis) { new(pipeline: NoPipeline).tap { _1.take(push) }.writes }

            # A push to another Redis cannot be part of the script, and goes at once.
            def of(pool) = current&.then { _1 if _1.pool.equal?(pool) }

            # The jid of the due or retried job that is passing the client middleware here.
            def due_jid = current&.due_jid

            def due?(job) = due_jid&.==(job["jid"])

            # As `src/core/push/pushes.lua` reads them.
            def arguments(writes)
              writes.map { |kind, target, value| { kind:, target:, value: plain(value) } }
            end

            private

            # A job's value is its payload. A guard's is its life, in seconds here and in milliseconds there.
            def plain(value) = value.is_a?(Numeric) ? (value * 1000).ceil : value

            def current = PushScope.innermost(self)
          end

          attr_reader :pool, :due_jid, :writes

          # With a `pipeline`, it takes no connection, and gives that the commands that plugins add.
          def initialize(pool: nil, due_jid: nil, pipeline: nil)
            @pool = pool
            @due_jid = due_jid
            @pipeline = pipeline
            @writes = []
          end

          def take(push)
            push.write(@pipeline) do |pipeline, jobs, &own|
              @writes.concat(push.record(pipeline, jobs, &own).flatten(1))
            end
          end

          def redis? = false

          def open(&)
            @fiber = Fiber.current
            PushScope.within(self, &)
          ensure
            @fiber = nil
          end

          # A thread that the block starts may push after the script has run.
          def closed? = !Fiber.current.equal?(@fiber)

          def miss(_job_id, _adapter) = nil
        end
      end
    end
  end
end
