# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      class Push
        # Stands in for the pipeline on which the client writes, and keeps its jobs. Any other command goes on to Redis.
        class Recorder
          def initialize(pipeline, writes)
            @pipeline = pipeline
            @writes = writes
          end

          # A script lists each queue that it writes to.
          def sadd(key, *) = (super unless key == "queues")

          def lpush(key, *payloads)
            return super unless key.start_with?("queue:")

            payloads.flatten.each { |payload| @writes << [:queue, key.delete_prefix("queue:"), payload] }
          end

          def zadd(key, *scored)
            return super unless key == "schedule"

            scored.flatten.each_slice(2) { |score, payload| @writes << [:schedule, Float(score), payload] }
          end

          def method_missing(...) = @pipeline.public_send(...)

          def respond_to_missing?(name, _include_private) = @pipeline.respond_to?(name)
        end
      end
    end
  end
end
