-- Moves some of the waiting and held jobs of the queue ARGV[1] to its front or, with ARGV[2], deletes and ends them.
-- Returns how many it moved, whether any are left and, once all are moved, whether a job that is running or awaits
-- recovery could still go back to a wait list.
local queue, is_deleting = open_queue(ARGV[1]), ARGV[2]
local steps_left, bytes_left, moved = 500, 1048576, 0

local function has_time()
  return steps_left > 0 and bytes_left > 0
end

-- The newest goes first, so that the oldest ends up at the very front. Returns how many went, and whether all did.
local function empty(key)
  local before = moved
  while has_time() do
    local payload = is_deleting and redis.call('LPOP', key)
    if not is_deleting then payload = redis.call('LMOVE', key, 'queue:' .. queue.name, 'LEFT', 'RIGHT') end
    if not payload then break end
    if is_deleting and end_job(payload, key) then steps_left = steps_left - STEPS_OF_ENDING end
    moved, steps_left, bytes_left = moved + 1, steps_left - 1, bytes_left - #payload
  end
  return moved - before, redis.call('EXISTS', key) == 0
end

local function empty_next_list(fair)
  local list = redis.call('LINDEX', fair.ready_key, 0)
  if list then
    local count, is_empty = empty(list_key(queue, list))
    fair.jobs, queue.jobs, queue.ready = fair.jobs - count, queue.jobs - count, queue.ready - count
    if not is_empty then return end
    redis.call('LPOP', fair.ready_key)
    redis.call('SREM', lists_key(queue), list)
  end
  -- A score that no key has makes `update_turn` write.
  fair.ready_lists, fair.score = redis.call('LLEN', fair.ready_key), -1
  update_turn(queue, fair)
end

local function has_holder()
  for _, owner in ipairs(redis.call('SMEMBERS', HOLDERS)) do
    for _, field in ipairs(redis.call('HKEYS', holds_key(owner))) do
      if field:match('^%d+:%d+:(.*)$') == queue.name then return true end
    end
  end
  return false
end

-- A script cannot undo a write, so a queue of another type must fail it before the first.
if not is_deleting then redis.call('LLEN', 'queue:' .. queue.name) end
redis.call('DEL', PREFIX .. 'classifier:' .. queue.name)
for class in pairs(held_classes(queue.name)) do empty((select(2, held_keys(class, queue.name)))) end
empty(unclassified_key(queue.name))
while has_time() do
  local fair_name = redis.call('ZRANGE', queue.turns, 0, 0)[1]
  local list = not fair_name and redis.call('SRANDMEMBER', lists_key(queue))
  if fair_name then
    empty_next_list(open_fair_key(queue, fair_name))
  elseif list then
    local blocker = blocker_of(queue, list)
    if blocker then wake_next(queue, blocker) else make_ready(queue, list, redis.call('LLEN', list_key(queue, list))) end
  else
    break
  end
  steps_left = steps_left - 1
end
save_wait_state()
unlist_if_empty(queue)
local left = redis.call('EXISTS', unclassified_key(queue.name), lists_key(queue))
for class in pairs(held_classes(queue.name)) do
  empty((held_keys(class, queue.name)))
  if held_front(class, queue.name) then left = left + 1 end
end
finish_batches()
return {moved, left, left == 0 and not is_deleting and queue.jobs > 0 and has_holder() and 1 or 0}
