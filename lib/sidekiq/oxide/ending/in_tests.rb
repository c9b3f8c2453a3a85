# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Ending
      # The counterpart of `src/features/ending/lua/ending.lua` under Sidekiq::Testing.
      # The fake queues are the unique locks.
      module InTests
        def self.remove(job)
          Sidekiq::Queues.delete_for(*job.values_at("jid", "queue", "class"))
          JobWaiter::Tracking.notices(job, :cancelled).each { |_kind, key, entry| JobWaiter.notify(key, entry) }
          return unless job.key?(Batch::Membership::KEY)

          Batch::MemoryStore.note_progress(Batch::Membership.progress(job, :cancelled, false).map { _1.drop(1) })
        end
      end
    end
  end
end
