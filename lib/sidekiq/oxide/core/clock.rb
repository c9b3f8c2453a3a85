# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      module Clock
        # In seconds, for deadlines, which a change of the host's time must not move.
        def self.monotonic = ::Process.clock_gettime(::Process::CLOCK_MONOTONIC)
      end
    end
  end
end
