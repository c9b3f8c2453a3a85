# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Ending
      # The counterpart of `src/features/ending/lua/ending.lua` under Sidekiq::Testing.
      # The fake queues are the unique locks.
      module InTests
        def self.remove(job, outcome = :cancelled)
          Sidekiq::Queues.delete_for(*job.values_at("jid", "queue", "class"))
          Core::Features.end_without_ack(job, outcome, nil)
        end
      end
    end
  end
end
