# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      # Keeps what Sidekiq's client would write for a due job, a cron entry or a batch, instead of sending it. It is
      # then written in the script that removes the due entry, closes the occurrence or adds the batch's members.
      class PushRecording
        # Stands in for the pipeline on which the client writes. Any other command goes on to Redis.
        class Connection
          def initialize(pipeline, writes)
            @pipeline = pipeline
            @writes = writes
          end

          # The core lists each queue that it writes to.
          def sadd(key, *) = (super unless key == "queues")

          def lpush(key, *payloads)
            return super unless key.start_with?("queue:")

            payloads.flatten.each { |payload| @writes << [:queue, key.delete_prefix("queue:"), payload] }
          end

          def zadd(key, *scored)
            return super unless key == "schedule"

            scored.flatten.each_slice(2) { |score, payload| @writes << [:schedule, Float(score), payload] }
          end

          # The next job is written only if it gets this lock.
          def lock(name, life) = @writes << [:lock, name, life]

          def method_missing(...) = @pipeline.public_send(...)

          def respond_to_missing?(name, _include_private) = @pipeline.respond_to?(name)
        end

        class << self
          # Returns the writes of the pushes that the block makes. `due_jid` names one that is not a new job.
          def record(pool, due_jid = nil)
            outer = Thread.current[:oxide_push_recording]
            recording = Thread.current[:oxide_push_recording] = new(pool, due_jid)
            yield
            recording.writes
          ensure
            Thread.current[:oxide_push_recording] = outer
          end

          # As `src/core/push/pushes.lua` reads them.
          def arguments(writes)
            writes.map { |kind, target, value| { kind:, target:, value: kind == :lock ? (value * 1000).ceil : value } }
          end

          # What the client is to write on. A push to another Redis cannot be part of the core's script, and goes at
          # once.
          def connection(pipeline, pool)
            recording = Thread.current[:oxide_push_recording]
            recording&.pool.equal?(pool) ? Connection.new(pipeline, recording.writes) : pipeline
          end

          def active?(pool) = Thread.current[:oxide_push_recording]&.pool.equal?(pool)

          # Whether this thread is taking a due or retried job through the client middleware.
          def due_push? = !Thread.current[:oxide_push_recording]&.due_jid.nil?

          def due?(job)
            due_jid = Thread.current[:oxide_push_recording]&.due_jid
            !due_jid.nil? && due_jid == job["jid"]
          end
        end

        attr_reader :pool, :due_jid, :writes

        def initialize(pool, due_jid)
          @pool = pool
          @due_jid = due_jid
          @writes = []
        end
      end
    end
  end
end
