# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      # The part of an Execution that sees to it that a job starts only with the slots of its limits.
      module ExecutionSlots
        # False if the attempt has ended, as for a job that has gone to its wait list. See Limits::SlotCheck.
        def with_slots(_instance, job_class, links, &)
          finder = @server.classifier.finder_for(job_class) if own_fetch?
          finder ? Limits::SlotCheck.new(self, fetcher, finder).call(links, &) : yield
        end
      end
    end
  end
end
