-- Mends the counts after one job has been deleted from a wait list.
local function note_removal_from_wait_list(queue, list)
  local fair, blocker = fair_key_of(queue, list), blocker_of(queue, list)
  fair.jobs, queue.jobs = fair.jobs - 1, queue.jobs - 1
  if blocker then count_blocked(queue, blocker, -1) else queue.ready = queue.ready - 1 end
  if redis.call('EXISTS', list_key(queue, list)) == 1 then return end

  redis.call('SREM', lists_key(queue), list)
  if blocker then
    redis.call('ZREM', blocked_key(queue, blocker), list)
    if redis.call('EXISTS', blocked_key(queue, blocker)) == 0 then redis.call('SREM', blocked_queues_key(blocker), queue.name) end
  else
    fair.ready_lists = fair.ready_lists - redis.call('LREM', fair.ready_key, 1, list)
    -- Had it been served, it would have woken the next list that waits for each of its semaphores.
    for _, semaphore in ipairs(semaphores_of(list)) do make_due(queue.name, semaphore, now()) end
  end
end
