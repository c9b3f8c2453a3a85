# frozen_string_literal: true

# Reads what limits and fair shares have left in Redis, and in the jobs' record.
module WaitListProbes
  def worker(*, setup: "", **) = start_worker(*, setup: fixture("limited_jobs") + setup, lease: 1, **)

  # Each job's arguments are its number and what the block returns for that.
  def push_numbered(job_class, ids, **)
    ids.each_slice(1000) { |slice| push_raw(*slice.map { payload(job_class, _1, *(yield _1 if block_given?), **) }, **) }
  end

  def jobs_in_wait_lists
    redis.call("EVAL", "local n = 0 for _, k in ipairs(redis.call('KEYS', '*:wait-list:*')) do n = n + redis.call('LLEN', k) end return n", 0)
  end

  def await_waiting(count) = eventually { jobs_in_wait_lists == count }

  # All but the keys that any worker has.
  def leftover_keys = own_keys.grep_v(/:(working|rules|leases|processes|pulse|seat|incidents|strikes|listeners|standby|backlog|audit)/)

  def await_no_leftovers = eventually { leftover_keys.empty? }

  # The most that ran at once, among the jobs with these numbers. The record is in the order of its writes.
  def most_at_once(ids = nil)
    steps = events.select { ids.nil? || ids.include?(_1["id"]) }.filter_map { { "start" => 1, "done" => -1 }[_1["kind"]] }
    steps.each_with_object([0]) { |step, running| running << (running.last + step) }.max
  end
end
