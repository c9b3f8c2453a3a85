-- A queue's counts of waiting jobs, and whose turn it is. They are read at first use, and written by `save`.
local integer = require('store/values').integer

local wait_state = {}

-- Thread time is known only when a job ends. So the fair key with the fewest running jobs goes first, and the time that
-- each has used, in microseconds, decides among equals.
local WEIGHT_OF_RUNNING_JOB = 1e11

local open_queues = {}
local changed_queues = {}

function wait_state.open_queue(name)
  if not open_queues[name] then
    local key = KEY.WAIT_STATE_PREFIX .. name
    local jobs, ready, clock = unpack(redis.call('HMGET', key, 'jobs', 'ready', 'clock'))
    open_queues[name] = {
      name = name, key = key, turns = KEY.TURNS_PREFIX .. name, is_new = not jobs,
      -- In wait lists or running from one; in wait lists that are ready; and the `used` of the key that was served last.
      jobs = tonumber(jobs) or 0, ready = tonumber(ready) or 0, clock = tonumber(clock) or 0,
      fair_keys = {}, fair_key_of = {}, sizes = {}, key_sizes = {}, blocked = {},
    }
  end
  return open_queues[name]
end

local function score_of(fair)
  return fair.ready_lists > 0 and fair.running * WEIGHT_OF_RUNNING_JOB + fair.used
end

function wait_state.open_fair_key(queue, name)
  local fair = queue.fair_keys[name]
  if not fair then
    local record = redis.call('HGET', queue.key, 'fair:' .. name)
    -- The tick keeps new keys in the order of their arrival.
    if not record then queue.clock = queue.clock + 1 end
    local jobs, running, ready_lists, used = (record or '0 0 0 ' .. integer(queue.clock)):match('(%d+) (%d+) (%d+) (%d+)')
    fair = {name = name, jobs = tonumber(jobs), running = tonumber(running), ready_lists = tonumber(ready_lists), used = tonumber(used)}
    fair.ready_key, fair.score = KEY.READY_PREFIX .. name .. '@' .. queue.name, score_of(fair)
    queue.fair_keys[name], queue.is_changed = fair, true
  end
  return fair
end

function wait_state.update_turn(queue, fair)
  local score = score_of(fair)
  if score == fair.score then return end
  if score then redis.call('ZADD', queue.turns, integer(score), fair.name) else redis.call('ZREM', queue.turns, fair.name) end
  fair.score = score
end

function wait_state.unclassified_key(name)
  return KEY.UNCLASSIFIED_PREFIX .. name
end

function wait_state.due_key(name)
  return KEY.DUE_PREFIX .. name
end

function wait_state.blocked_counts_key(name)
  return KEY.BLOCKED_COUNTS_PREFIX .. name
end

function wait_state.unlist_if_empty(queue)
  if queue.jobs <= 0 and redis.call('EXISTS', wait_state.unclassified_key(queue.name)) == 0 then
    redis.call('SREM', KEY.WAITING_QUEUES, queue.name)
    redis.call('UNLINK', KEY.KEY_NOTES_PREFIX .. queue.name)
  end
end

local function save_queue(queue)
  if queue.jobs <= 0 then
    redis.call('UNLINK', queue.key, queue.turns, wait_state.due_key(queue.name), wait_state.blocked_counts_key(queue.name))
    return wait_state.unlist_if_empty(queue)
  end
  local fields = {'jobs', integer(queue.jobs), 'ready', integer(math.max(queue.ready, 0)), 'clock', integer(queue.clock)}
  for name, fair in pairs(queue.fair_keys) do
    wait_state.update_turn(queue, fair)
    if fair.jobs > 0 then
      fields[#fields + 1] = 'fair:' .. name
      fields[#fields + 1] = string.format('%d %d %d %d', fair.jobs, math.max(fair.running, 0), math.max(fair.ready_lists, 0), fair.used)
    else
      redis.call('HDEL', queue.key, 'fair:' .. name)
    end
  end
  -- For a process that has not loaded the class yet, or no longer has the limit.
  for limit, size in pairs(queue.sizes) do
    fields[#fields + 1] = 'size:' .. limit
    fields[#fields + 1] = integer(size)
  end
  redis.call('HSET', queue.key, unpack(fields))
  for name, change in pairs(queue.blocked) do
    if change ~= 0 and redis.call('HINCRBY', wait_state.blocked_counts_key(queue.name), name, integer(change)) <= 0 then
      redis.call('HDEL', wait_state.blocked_counts_key(queue.name), name)
    end
  end
  if queue.is_new then redis.call('SADD', KEY.WAITING_QUEUES, queue.name) end
end

function wait_state.note_change(name)
  changed_queues[name] = true
end

-- Follows every change to wait lists, and may be repeated. Returns the names of the queues that are worth a fetch now.
function wait_state.save()
  for name, queue in pairs(open_queues) do
    if queue.is_changed then
      save_queue(queue)
      queue.blocked, queue.is_new, changed_queues[name] = {}, queue.jobs <= 0, true
    end
  end
  local names = {}
  for name in pairs(changed_queues) do names[#names + 1] = name end
  return names
end

-- Redis announces a change only to a key that was read since it last changed.
function wait_state.track()
  for _, queue in pairs(open_queues) do
    if queue.is_changed then redis.call('EXISTS', queue.key) end
  end
end

return wait_state
