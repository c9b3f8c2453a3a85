# frozen_string_literal: true

require_relative "../job_waiter"

module Sidekiq
  module Oxide
    class JobWaiter
      # The steps of waiters. They are not on JobWaiter itself, whose methods are public.
      module Feature
        def self.ties = [Tracking::KEY]

        def self.on_push(push) = Tracking.mark(push)
      end
    end
  end
end
