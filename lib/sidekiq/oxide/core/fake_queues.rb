# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      # The jobs that wait under Sidekiq::Testing.
      module FakeQueues
        def self.jobs = Sidekiq::Queues.jobs_by_queue.values.flatten(1)

        # As a script that removes a job from Redis does, it tells the features of the job's end.
        def self.remove(job, outcome = :cancelled)
          Sidekiq::Queues.delete_for(*job.values_at("jid", "queue", "class"))
          Features.end_without_ack(job, outcome, nil)
        end
      end
    end
  end
end
