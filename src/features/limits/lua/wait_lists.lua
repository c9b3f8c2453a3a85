-- A wait list holds the jobs of one queue that have the same fair key and need the same semaphores, oldest first.
-- Its name is those parts, joined by '|'. It is either ready, and in line for a thread, or blocked on one semaphore.
-- A semaphore is a limit for one key: "name/period in ms", with "/key" if it has one. Concurrency has the period 0.

-- A rate's slot is free again a period after its job's start. Redis hears of a start just before `perform` begins, so
-- the slot is kept this much longer, unless the job has ended by then.
local START_MARGIN = 1.02
-- A time in `due` is never further off, which shows one that was written while Redis's clock ran ahead.
local LONGEST_DUE = 60000

-- The hash with the caller's limits and classes, or '' if it has none. A script that has one sets this.
local rules_key = ''
local function rules_of_kind(kind)
  return setmetatable({}, {__index = function(known, name)
    known[name] = rules_key ~= '' and tonumber(redis.call('HGET', rules_key, kind .. name) or '') or false
    return known[name]
  end})
end
local rules = {classes = rules_of_kind('class:'), sizes = rules_of_kind('size:')}

local semaphores = {}
local function open_semaphore(id)
  if not semaphores[id] then
    local limit, name, period = id:match('^(([^/]+)/(%d+)/?)')
    semaphores[id] = {id = id, key = PREFIX .. 'slots:' .. id, limit = limit, name = name, period = tonumber(period)}
  end
  return semaphores[id]
end

local function semaphores_of(list)
  local found = {}
  for id in list:gmatch('|([^|]+)') do found[#found + 1] = open_semaphore(id) end
  return found
end

local function fair_key_of(queue, list)
  return open_fair_key(queue, list:match('^[^|]*'))
end

local function free_slots(queue, semaphore)
  local limit = semaphore.limit
  queue.sizes[limit] = queue.sizes[limit] or rules.sizes[limit] or tonumber(redis.call('HGET', queue.key, 'size:' .. limit)) or 1
  semaphore.taken = semaphore.taken or semaphore.period > 0 and count_slots(semaphore.key) or redis.call('ZCARD', semaphore.key)
  return queue.sizes[limit] - semaphore.taken
end

-- How many jobs the semaphores allow, and the one that allows the fewest. `count` can stand in for `free_slots`.
local function room_in(queue, needed, count)
  local fewest, fullest = math.huge, nil
  for _, semaphore in ipairs(needed) do
    local free = (count or free_slots)(queue, semaphore)
    if free < fewest then fewest, fullest = free, semaphore end
  end
  return math.max(fewest, 0), fullest
end

local function list_key(queue, list)
  return PREFIX .. 'wait-list:' .. list .. '@' .. queue.name
end

local function lists_key(queue)
  return PREFIX .. 'wait-lists:' .. queue.name
end

local function blocked_key(queue, semaphore)
  return PREFIX .. 'blocked:' .. semaphore.id .. '@' .. queue.name
end

local function blocked_queues_key(semaphore)
  return PREFIX .. 'blocked-queues:' .. semaphore.id
end

local function blocker_of(queue, list)
  for _, semaphore in ipairs(semaphores_of(list)) do
    if redis.call('ZSCORE', blocked_key(queue, semaphore), list) then return semaphore end
  end
end

local function count_blocked(queue, semaphore, jobs)
  queue.blocked[semaphore.name] = (queue.blocked[semaphore.name] or 0) + jobs
end

-- Has a fetch from the named queue look at the semaphore again, from this time on.
local function make_due(name, semaphore, at)
  redis.call('ZADD', due_key(name), 'LT', integer(math.min(at, now() + LONGEST_DUE)), semaphore.id)
  changed_queues[name] = true
end

local function make_due_at_lapse(name, semaphore)
  local lapse = semaphore.period > 0 and lapse_of(semaphore.key, 0, math.ceil(semaphore.period * START_MARGIN))
  if lapse then make_due(name, semaphore, lapse) end
end

local function make_ready(queue, list, length)
  local fair = fair_key_of(queue, list)
  redis.call('RPUSH', fair.ready_key, list)
  fair.ready_lists, queue.ready = fair.ready_lists + 1, queue.ready + length
  if fair.ready_lists == 1 then
    -- A key that returns has saved up no credit.
    fair.used, queue.has_one_fair_key = math.max(fair.used, queue.clock), false
    update_turn(queue, fair)
  end
end

local function block(queue, list, length, semaphore)
  local fair = fair_key_of(queue, list)
  -- The tick keeps the lists of one fair key in the order in which they were blocked.
  fair.used = fair.used + 1
  redis.call('ZADD', blocked_key(queue, semaphore), integer(fair.used), list)
  redis.call('SADD', blocked_queues_key(semaphore), queue.name)
  count_blocked(queue, semaphore, length)
  make_due_at_lapse(queue.name, semaphore)
end

-- Only one list is woken at a time, however many slots are free. When it is served, it wakes the next.
local function wake_next(queue, semaphore)
  local key = blocked_key(queue, semaphore)
  local list = redis.call('ZPOPMIN', key)[1]
  if not list then return end
  if redis.call('EXISTS', key) == 0 then redis.call('SREM', blocked_queues_key(semaphore), queue.name) end
  local length = redis.call('LLEN', list_key(queue, list))
  count_blocked(queue, semaphore, -length)
  make_ready(queue, list, length)
end

-- `push` is LPUSH for the back of the list, and RPUSH for its front.
local function add_to_wait_list(queue, list, push, payloads)
  local count, fair = #payloads, fair_key_of(queue, list)
  local was_empty = redis.call(push, list_key(queue, list), unpack(payloads)) == count
  fair.jobs, queue.jobs = fair.jobs + count, queue.jobs + count
  if was_empty then
    redis.call('SADD', lists_key(queue), list)
    local free, fullest = room_in(queue, semaphores_of(list))
    if free > 0 then make_ready(queue, list, count) else block(queue, list, count, fullest) end
  else
    local blocker = blocker_of(queue, list)
    if blocker then count_blocked(queue, blocker, count) else queue.ready = queue.ready + count end
  end
end
