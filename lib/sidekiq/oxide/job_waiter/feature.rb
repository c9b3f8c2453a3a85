# frozen_string_literal: true

require_relative "../job_waiter"

module Sidekiq
  module Oxide
    class JobWaiter
      # The steps of waiters. They are not on JobWaiter itself, whose methods are public.
      module Feature
        def self.ties = [Tracking::KEY]

        def self.on_push(push) = Tracking.mark(push)

        def self.job_fields = [Tracking::KEY]

        def self.same_job?(pushed, job) = job.key?(Tracking::KEY) && pushed[Tracking::KEY] == job[Tracking::KEY]

        def self.on_end(job, outcome, next_run) = (Tracking.notices(job, outcome) if job[Tracking::KEY] && !next_run)

        def self.apply_effects(effects)
          effects.each { |kind, key, entry| JobWaiter.notify(key, entry) if kind == :notice }
        end
      end
    end
  end
end
