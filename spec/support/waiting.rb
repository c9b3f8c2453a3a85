# frozen_string_literal: true

# Waits on conditions.
module Waiting
  class TimedOut < StandardError; end

  module_function

  def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)

  # Returns the block's first truthy value.
  def eventually(timeout = 30, &condition)
    deadline = now + timeout
    until (value = condition.call)
      raise TimedOut, "still false after #{timeout} s: #{condition.source_location.join(":")}" if now > deadline

      sleep 0.02
    end
    value
  end
end
