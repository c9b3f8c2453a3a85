# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Limits
      # Empties a queue's wait lists and held jobs, in the Redis that Sidekiq's own API would use.
      module WaitingJobs
        QUEUES = Native::Keys::WAITING_QUEUES
        RELEASE = Core::RedisScript.new("limits/release")

        class << self
          def queues = Sidekiq.redis { _1.call("SMEMBERS", QUEUES) }.sort

          # Moves the jobs to the front of their queue, and returns how many there were, and whether a job that has
          # slots could still go back to a wait list.
          def release(queue) = in_steps(queue:)

          # Deletes the jobs, and ends them in the same steps.
          def delete(queue)
            in_steps(queue:, is_deleting: true) if queues.include?(queue) || Pausing::HeldJobs.queues.include?(queue)
          end

          private

          def in_steps(**arguments)
            total = 0
            loop do
              count, left, granted = RELEASE.call(**arguments)
              total += count
              return [total, granted == 1] if left.zero?
            end
          end
        end
      end
    end
  end
end
