# frozen_string_literal: true

# Starts a supervisor, and finds its workers.
module Supervising
  def launch_supervisor(*, setup: "", processes: 2, **) = launch(*, setup: fixture("supervised") + setup, processes:, **)

  def start_supervisor(...) = launch_supervisor(...).tap { |supervisor| supervisor.await("Ready, with") }

  # The pids of the workers that have booted, oldest first, once there are this many.
  def await_workers(count) = await_events("boot", count).map { _1["pid"] }

  def pids(kind) = events(kind).map { _1["pid"] }

  # A zombie has ended, though whoever inherited it may be slow to collect it.
  def running?(pid) = IO.popen(["ps", "-o", "stat=", "-p", pid.to_s], &:read).match?(/\A\s*[^Z\s]/)

  def children_of(pid) = IO.popen(["pgrep", "-P", pid.to_s], &:read).split.map(&:to_i)
end
