# frozen_string_literal: true

require_relative "patches"
require_relative "../limiter"

module Sidekiq
  module Oxide
    class Limiter
      # The steps of limiters. They are not on Limiter itself, whose methods are public.
      module Feature
        def self.on_startup(_config)
          Core::Patches.apply(Job::Iterable, Patches::Iterable)
          Core::Patches.apply(Sidekiq::JobRetry, Patches::JobRetry)
        end

        def self.on_active_job = ActiveJobRefusals.install

        # Any Active Job may snooze or be refused, and a test must see that past the job's catch-all handlers.
        def self.acts_in_tests?(job)
          Core::ActiveJobSupport.install if job["wrapped"]
          job.key?("wrapped")
        end

        def self.disguise(execution, error)
          Wait.new(error) if !error.is_a?(Wait) && Rescheduling.new(execution, error).allowed?
        end

        def self.on_error(execution, error)
          rescheduling = Rescheduling.new(execution, error) unless execution.inline?
          return false unless rescheduling&.allowed?

          rescheduling.call
          true
        end
      end
    end
  end
end
