# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Ending
      # The block that Sidekiq's `each` calls for one job with ties. If that deletes the job, it may yet push a copy.
      # So the job's batch and waiters are told only when the block ends.
      class Visit
        # `deleter` is the record or the set whose method would delete the job.
        def self.around(record, deleter)
          return yield unless ApiPatches.handles?(record.value) && Ending.tied?(record.value)

          begin
            visit = deleter.instance_variable_set(:@oxide_visit, new(record.value))
            yield
          ensure
            deleter.instance_variable_set(:@oxide_visit, nil)
            visit&.finish
          end
        end

        def initialize(payload)
          @payload = payload
          @has_deleted = false
        end

        # Whether this payload, which is about to be deleted, is to end with the block.
        def postpones?(payload) = payload == @payload && (@has_deleted = true)

        def finish = (Ending.decide(@payload) if @has_deleted)
      end
    end
  end
end
