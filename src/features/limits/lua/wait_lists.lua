-- A wait list has the jobs of one queue that have the same fair key and need the same semaphores, oldest first.
-- Its name is those parts, joined by '|'. It is either ready, and in line for a thread, or blocked on one semaphore.
-- A semaphore is a limit for one key: "name/period in ms", with "/key" if it has one. Concurrency has the period 0.
local clock = require 'store/clock'
local rules = require 'limits/rules'
local slots = require 'limits/slots'
local wait_state = require 'limits/wait_state'
local integer = require('store/values').integer

local wait_lists = {}

-- A rate's slot is free again a period after its job's start. Redis hears of a start just before `perform` begins, so
-- the slot is kept this much longer, unless the job has ended by then.
wait_lists.START_MARGIN = 1.02
-- A time in `due` is never further off, which shows one that was written while Redis's clock ran ahead.
wait_lists.LONGEST_DUE = 60000
-- The fair key in the name of an ordered key's line, which is blocked for as long as it lasts; see `order/lines.lua`.
wait_lists.LINE = '~'
-- A limit of this size has one for each key, in the queue's notes.
local BY_KEY = 0

local semaphores, of_list = {}, {}
function wait_lists.open_semaphore(id)
  if not semaphores[id] then
    local limit, name, period = id:match('^(([^/]+)/(%d+)/?)')
    semaphores[id] = {id = id, key = KEY.SLOTS_PREFIX .. id, limit = limit, name = name, period = tonumber(period)}
  end
  return semaphores[id]
end

function wait_lists.semaphores_of(list)
  local found = of_list[list]
  if found then return found end
  found = {}
  for id in list:gmatch('|([^|]+)') do found[#found + 1] = wait_lists.open_semaphore(id) end
  of_list[list] = found
  return found
end

function wait_lists.fair_key_of(queue, list)
  local fair = queue.fair_key_of[list] or wait_state.open_fair_key(queue, list:match('^[^|]*'))
  queue.fair_key_of[list] = fair
  return fair
end

function wait_lists.size_of(queue, semaphore)
  local limit, id = semaphore.limit, semaphore.id
  local size = queue.sizes[limit] or rules.size(limit) or tonumber(redis.call('HGET', queue.key, 'size:' .. limit)) or 1
  queue.sizes[limit] = size
  if size ~= BY_KEY then return size end
  queue.key_sizes[id] = queue.key_sizes[id] or tonumber(redis.call('HGET', KEY.KEY_NOTES_PREFIX .. queue.name, 'size:' .. id)) or 1
  return queue.key_sizes[id]
end

-- When the semaphore may have room again, if a job has put its key off.
local any_snoozed
local function snoozed_until(semaphore)
  if any_snoozed == nil then any_snoozed = redis.call('EXISTS', KEY.SNOOZED) == 1 end
  if not any_snoozed then return end
  semaphore.wakes_at = semaphore.wakes_at or tonumber(redis.call('ZSCORE', KEY.SNOOZED, semaphore.id)) or 0
  return semaphore.wakes_at > clock.ms() and semaphore.wakes_at
end

function wait_lists.free_slots(queue, semaphore)
  local size = wait_lists.size_of(queue, semaphore)
  if snoozed_until(semaphore) then return 0 end
  semaphore.taken = semaphore.taken or semaphore.period > 0 and slots.count(semaphore.key) or redis.call('ZCARD', semaphore.key)
  return size - semaphore.taken
end

-- How many jobs the semaphores allow, and the one that allows the fewest. `count` can stand in for `wait_lists.free_slots`.
function wait_lists.room_in(queue, needed, count)
  local fewest, fullest = math.huge, nil
  for i = 1, #needed do
    local free = (count or wait_lists.free_slots)(queue, needed[i])
    if free < fewest then fewest, fullest = free, needed[i] end
  end
  return fewest > 0 and fewest or 0, fullest
end

function wait_lists.list_key(queue, list)
  return KEY.WAIT_LIST_PREFIX .. list .. '@' .. queue.name
end

function wait_lists.lists_key(queue)
  return KEY.WAIT_LISTS_PREFIX .. queue.name
end

function wait_lists.blocked_key(queue, semaphore)
  return KEY.BLOCKED_PREFIX .. semaphore.id .. '@' .. queue.name
end

function wait_lists.blocked_queues_key(semaphore)
  return KEY.BLOCKED_QUEUES_PREFIX .. semaphore.id
end

function wait_lists.is_line(list)
  return list:sub(1, 1) == wait_lists.LINE
end

function wait_lists.blocker_of(queue, list)
  if wait_lists.is_line(list) then return wait_lists.semaphores_of(list)[1] end
  for _, semaphore in ipairs(wait_lists.semaphores_of(list)) do
    if redis.call('ZSCORE', wait_lists.blocked_key(queue, semaphore), list) then return semaphore end
  end
end

function wait_lists.count_blocked(queue, limit_name, jobs)
  queue.blocked[limit_name] = (queue.blocked[limit_name] or 0) + jobs
end

-- Has a fetch from the named queue look at the semaphore again, from this time on.
function wait_lists.make_due(name, semaphore, at)
  redis.call('ZADD', wait_state.due_key(name), 'LT', integer(math.min(at, clock.ms() + wait_lists.LONGEST_DUE)), semaphore.id)
  wait_state.note_change(name)
end

-- The same, from now on.
function wait_lists.make_all_due(name, due)
  local now = integer(clock.ms())
  for first = 1, #due, 1000 do
    local scored = {}
    for i = first, math.min(first + 999, #due) do scored[#scored + 1], scored[#scored + 2] = now, due[i].id end
    redis.call('ZADD', wait_state.due_key(name), 'LT', unpack(scored))
  end
  wait_state.note_change(name)
end

function wait_lists.make_due_at_lapse(name, semaphore)
  local lapse = snoozed_until(semaphore)
    or semaphore.period > 0 and slots.lapse_of(semaphore.key, 0, math.ceil(semaphore.period * wait_lists.START_MARGIN))
  if lapse then wait_lists.make_due(name, semaphore, lapse) end
end

function wait_lists.make_ready(queue, list, length)
  local fair = wait_lists.fair_key_of(queue, list)
  redis.call('RPUSH', fair.ready_key, list)
  fair.ready_lists, queue.ready = fair.ready_lists + 1, queue.ready + length
  if fair.ready_lists == 1 then
    -- A key that returns has saved up no credit.
    fair.used, queue.has_one_fair_key = math.max(fair.used, queue.clock), false
    wait_state.update_turn(queue, fair)
  end
end

function wait_lists.block(queue, list, length, semaphore)
  local fair = wait_lists.fair_key_of(queue, list)
  -- The tick keeps the lists of one fair key in the order in which they were blocked.
  fair.used = fair.used + 1
  redis.call('ZADD', wait_lists.blocked_key(queue, semaphore), integer(fair.used), list)
  redis.call('SADD', wait_lists.blocked_queues_key(semaphore), queue.name)
  wait_lists.count_blocked(queue, semaphore.name, length)
  wait_lists.make_due_at_lapse(queue.name, semaphore)
end

-- Only one list is woken at a time, however many slots are free. When it is served, it wakes the next.
function wait_lists.wake_next(queue, semaphore)
  local key = wait_lists.blocked_key(queue, semaphore)
  local list = redis.call('ZPOPMIN', key)[1]
  if not list then return end
  if redis.call('EXISTS', key) == 0 then redis.call('SREM', wait_lists.blocked_queues_key(semaphore), queue.name) end
  local length = redis.call('LLEN', wait_lists.list_key(queue, list))
  wait_lists.count_blocked(queue, semaphore.name, -length)
  wait_lists.make_ready(queue, list, length)
end

-- Returns whether the list is new, and so has yet to be added to the queue's set of them.
local function add_unlisted(queue, list, push, payloads)
  local count, fair = #payloads, wait_lists.fair_key_of(queue, list)
  local was_empty = redis.call(push, wait_lists.list_key(queue, list), unpack(payloads)) == count
  fair.jobs, queue.jobs = fair.jobs + count, queue.jobs + count
  if was_empty then
    local free, fullest = wait_lists.room_in(queue, wait_lists.semaphores_of(list))
    if free > 0 then wait_lists.make_ready(queue, list, count) else wait_lists.block(queue, list, count, fullest) end
  else
    local blocker = wait_lists.blocker_of(queue, list)
    if blocker then wait_lists.count_blocked(queue, blocker.name, count) else queue.ready = queue.ready + count end
  end
  return was_empty
end

-- `push` is LPUSH for the back of the list, and RPUSH for its front.
function wait_lists.add(queue, list, push, payloads)
  if add_unlisted(queue, list, push, payloads) then redis.call('SADD', wait_lists.lists_key(queue), list) end
end

-- Adds to the back of each of these lists, in turn.
function wait_lists.add_all(queue, lists, payloads_by_list)
  local new = {}
  for _, list in ipairs(lists) do
    if add_unlisted(queue, list, 'LPUSH', payloads_by_list[list]) then new[#new + 1] = list end
  end
  if new[1] then redis.call('SADD', wait_lists.lists_key(queue), unpack(new)) end
end

return wait_lists
