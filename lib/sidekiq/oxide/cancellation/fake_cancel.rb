# frozen_string_literal: true

require_relative "../core/fake_queues"

module Sidekiq
  module Oxide
    module Cancellation
      # Cancels a job under Sidekiq::Testing.
      module FakeCancel
        class << self
          def call(id)
            job = Core::FakeQueues.jobs.find { |queued| ids_of(queued).include?(id) }
            return unless job

            Core::FakeQueues.remove(job)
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
