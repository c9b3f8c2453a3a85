# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Cancellation
      # Cancels a job under Sidekiq::Testing.
      module FakeCancel
        class << self
          def call(id)
            job = Sidekiq::Queues.jobs_by_queue.values.flatten(1).find { |queued| ids_of(queued).include?(id) }
            return unless job

            Ending::InTests.remove(job)
            job["at"] ? :scheduled : :queued
          end

          private

          def ids_of(job) = [job["jid"], *Core::ActiveJobSupport.data(job)&.values_at("job_id", "provider_job_id")]
        end
      end
      private_constant :FakeCancel
    end
  end
end
