# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Pausing
      # The sets of paused names, and what else a pause reads, in the Redis that Sidekiq's API would use.
      module RedisStore
        class << self
          def add(set, name) = call("SADD", set, name).positive?

          def remove(set, name) = call("SREM", set, name).positive?

          # An app may use the key for something else, and then nothing is paused.
          def include?(set, name)
            call("SISMEMBER", set, name) == 1
          rescue RedisClient::CommandError => e
            e.message.start_with?("WRONGTYPE") ? false : raise
          end

          def names(set) = call("SMEMBERS", set)

          def queue?(name) = call("SISMEMBER", "queues", name) == 1

          def class?(name) = KnownClasses.include?(name)

          def mailer?(name) = KnownClasses.mailer?(name)

          def held_counts = HeldJobs.counts

          def return_held_jobs(job_class) = HeldJobs.return_to_queues(job_class)

          def workers = WorkerFetches.read

          private

          def call(*command) = Sidekiq.redis { _1.call(*command) }
        end
      end
    end
  end
end
