# frozen_string_literal: true

# Waits on conditions.
module Waiting
  class TimedOut < StandardError; end

  module_function

  def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)

  # Returns the block's first truthy value.
  def eventually(timeout = 30, &condition)
    began = now
    until (value = condition.call)
      raise TimedOut, "still false after #{timeout} s: #{condition.source_location.join(":")}" if now - began > timeout

      sleep ((now - began) / 10).clamp(0.01, 0.1)
    end
    value
  end
end
