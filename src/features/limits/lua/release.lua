-- Moves some of the waiting and held jobs of a queue to its front, or deletes and ends them.
-- Returns how many it moved, whether any are left and, once all are moved, whether a job that is running or awaits
-- recovery could still go back to a wait list.
local args = arguments [[ queue, is_deleting?: flag ]]
local ending = require 'ending/ending'
local grants = require 'limits/grants'
local held = require 'limits/held'
local lines = require 'order/lines'
local wait_lists = require 'limits/wait_lists'
local wait_state = require 'limits/wait_state'

local queue, is_deleting = wait_state.open_queue(args.queue), args.is_deleting
local steps_left, bytes_left, moved = 500, 1048576, 0

local function has_time()
  return steps_left > 0 and bytes_left > 0
end

-- The newest goes first, so that the oldest ends up at the very front. Returns how many went, and whether all did.
local function empty(key, list)
  local before = moved
  while has_time() do
    local payload = is_deleting and redis.call('LPOP', key)
    if not is_deleting then payload = redis.call('LMOVE', key, KEY.QUEUE_PREFIX .. queue.name, 'LEFT', 'RIGHT') end
    if not payload then break end
    if is_deleting and ending.end_job(payload, key, 'cleared') then steps_left = steps_left - ending.STEPS end
    -- It will be its key's first job again.
    local head = list and not is_deleting and lines.head_among(list, payload)
    if head then lines.advance(head) end
    moved, steps_left, bytes_left = moved + 1, steps_left - 1, bytes_left - #payload
  end
  lines.save()
  return moved - before, redis.call('EXISTS', key) == 0
end

local function empty_next_list(fair)
  local list = redis.call('LINDEX', fair.ready_key, 0)
  if list then
    local count, is_empty = empty(wait_lists.list_key(queue, list), list)
    fair.jobs, queue.jobs, queue.ready = fair.jobs - count, queue.jobs - count, queue.ready - count
    if not is_empty then return end
    redis.call('LPOP', fair.ready_key)
    redis.call('SREM', wait_lists.lists_key(queue), list)
  end
  -- `update_turn` writes only a score that differs from the one that it read, and no key has this one.
  fair.ready_lists, fair.score = redis.call('LLEN', fair.ready_key), -1
  wait_state.update_turn(queue, fair)
end

-- Lines go first, so that each head ends up before its own. They are among the other lists, so this takes a scan.
local function empty_lines()
  local fair = wait_state.open_fair_key(queue, wait_lists.LINE)
  local cursor, is_whole_scan = redis.call('HGET', queue.key, 'released_to') or '0', false
  while fair.jobs > 0 and has_time() do
    is_whole_scan = is_whole_scan or cursor == '0'
    local page = redis.call('SSCAN', wait_lists.lists_key(queue), cursor, 'MATCH', wait_lists.LINE .. '*', 'COUNT', 100)
    for _, line in ipairs(page[2]) do
      local count, is_empty = empty(wait_lists.list_key(queue, line))
      fair.jobs, queue.jobs = fair.jobs - count, queue.jobs - count
      wait_lists.count_blocked(queue, wait_lists.blocker_of(queue, line).name, -count)
      if is_empty then redis.call('SREM', wait_lists.lists_key(queue), line) end
    end
    cursor, steps_left = has_time() and page[1] or cursor, steps_left - 5
    -- Someone has deleted a line.
    if is_whole_scan and cursor == '0' and has_time() then break end
  end
  if fair.jobs > 0 then redis.call('HSET', queue.key, 'released_to', cursor) end
end

local function has_grant()
  for _, owner in ipairs(redis.call('SMEMBERS', KEY.GRANT_OWNERS)) do
    for _, field in ipairs(redis.call('HKEYS', grants.key(owner))) do
      if field:match('^%d+:%d+:(.*)$') == queue.name then return true end
    end
  end
  return false
end

-- A script cannot undo a write, so a queue of another type must fail it before the first.
if not is_deleting then redis.call('LLEN', KEY.QUEUE_PREFIX .. queue.name) end
redis.call('DEL', KEY.CLASSIFIER_PREFIX .. queue.name)
for class in pairs(held.classes(queue.name)) do empty((select(2, held.keys(class, queue.name)))) end
empty(wait_state.unclassified_key(queue.name))
empty_lines()
while has_time() do
  local fair_name = redis.call('ZRANGE', queue.turns, 0, 0)[1]
  local list = not fair_name and redis.call('SRANDMEMBER', wait_lists.lists_key(queue))
  if fair_name then
    empty_next_list(wait_state.open_fair_key(queue, fair_name))
  elseif list then
    local blocker = wait_lists.blocker_of(queue, list)
    if blocker and not wait_lists.is_line(list) then
      wait_lists.wake_next(queue, blocker)
    else
      wait_lists.make_ready(queue, list, redis.call('LLEN', wait_lists.list_key(queue, list)))
    end
  else
    break
  end
  steps_left = steps_left - 1
end
wait_state.save()
wait_state.unlist_if_empty(queue)
local left = redis.call('EXISTS', wait_state.unclassified_key(queue.name), wait_lists.lists_key(queue))
for class in pairs(held.classes(queue.name)) do
  empty((held.keys(class, queue.name)))
  if held.front(class, queue.name) then left = left + 1 end
end
ending.finish()
return {moved, left, left == 0 and not is_deleting and queue.jobs > 0 and has_grant() and 1 or 0}
