local clock = require 'store/clock'
local wait_lists = require 'limits/wait_lists'

local removal = {}

-- Mends the counts after one job has been deleted from a wait list.
function removal.note(queue, list)
  local fair, blocker = wait_lists.fair_key_of(queue, list), wait_lists.blocker_of(queue, list)
  fair.jobs, queue.jobs = fair.jobs - 1, queue.jobs - 1
  if blocker then wait_lists.count_blocked(queue, blocker.name, -1) else queue.ready = queue.ready - 1 end
  if redis.call('EXISTS', wait_lists.list_key(queue, list)) == 1 then return end

  redis.call('SREM', wait_lists.lists_key(queue), list)
  if blocker then
    local key = wait_lists.blocked_key(queue, blocker)
    redis.call('ZREM', key, list)
    if redis.call('EXISTS', key) == 0 then redis.call('SREM', wait_lists.blocked_queues_key(blocker), queue.name) end
  else
    fair.ready_lists = fair.ready_lists - redis.call('LREM', fair.ready_key, 1, list)
    -- Had it been served, it would have woken the next list that waits for each of its semaphores.
    for _, semaphore in ipairs(wait_lists.semaphores_of(list)) do wait_lists.make_due(queue.name, semaphore, clock.ms()) end
  end
end

return removal
