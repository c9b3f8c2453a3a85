# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      module Patches
        # Client middleware cannot tell whether a job reaches Redis: it may yet be cancelled, refused or run inline.
        # These methods come after it, for single and bulk pushes alike.
        module Client
          private

          def raw_push(jobs)
            Push.call(jobs, redis_pool) do |kept|
              next super(kept) unless ReliablePush.covers?(redis_pool)

              ReliablePush.call(redis_pool, ->(pipeline) { atomic_push(pipeline, kept) }) { super(kept) }
            end
          end

          def atomic_push(pipeline, jobs)
            connection = PushRecording.connection(pipeline, redis_pool)
            return super(connection, Encryption::PushStep.call(jobs)) if !Push.any_unique?(jobs) || Setup.testing?

            Unique::PushStep.write(connection, redis_pool, jobs) { |writes, part| super(writes, Encryption::PushStep.call(part)) }
          end
        end
      end
    end
  end
end
