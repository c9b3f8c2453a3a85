-- A job that has come from a wait list holds a slot of each of its semaphores. The hold is filed under the job's field,
-- in a hash beside its owner's working set, so it needs no timeout: it ends with the settlement or the recovery.
local HOLDERS = PREFIX .. 'holders'

local function holds_key(owner)
  return PREFIX .. 'holds:' .. owner
end

local function slot_name(owner, field)
  return owner .. ':' .. field:match('^%d+')
end

local new_holds, ended_owners, changed_semaphores = {}, {}, {}

local function begin_hold(owner, field, queue, list, needed)
  for _, semaphore in ipairs(needed) do
    redis.call('ZADD', semaphore.key, integer(NEVER), slot_name(owner, field))
    if semaphore.period > 0 and not semaphore.is_kept then semaphore.is_kept = redis.call('PERSIST', semaphore.key) end
    semaphore.taken = semaphore.taken + 1
  end
  local fair = fair_key_of(queue, list)
  fair.running = fair.running + 1
  new_holds[#new_holds + 1] = field
  new_holds[#new_holds + 1] = list
end

local function let_lapse(semaphore, slot, after)
  redis.call('ZADD', semaphore.key, 'XX', 'LT', integer(now() + math.ceil(after)), slot)
  changed_semaphores[semaphore] = true
end

-- A rate counts from when its job really starts, so that jobs which waited for a thread cannot start in a bunch.
local function note_start(owner, field)
  for _, semaphore in ipairs(semaphores_of(redis.call('HGET', holds_key(owner), field) or '')) do
    if semaphore.period > 0 then let_lapse(semaphore, slot_name(owner, field), semaphore.period * START_MARGIN) end
  end
end

-- Returns the job's wait list, or false if it has no hold. After a crash, a start may have gone unheard.
local function end_hold(owner, field, microseconds, crashed)
  local list = redis.call('HGET', holds_key(owner), field)
  if not list then return false end
  redis.call('HDEL', holds_key(owner), field)
  ended_owners[owner] = true

  local slot = slot_name(owner, field)
  for _, semaphore in ipairs(semaphores_of(list)) do
    if semaphore.period > 0 and (crashed or tonumber(redis.call('ZSCORE', semaphore.key, slot)) ~= NEVER) then
      -- The clock counts whole milliseconds, so this one may be nearly over.
      let_lapse(semaphore, slot, semaphore.period + 1)
    else
      redis.call('ZREM', semaphore.key, slot)
      semaphore.taken, semaphore.is_freed, changed_semaphores[semaphore] = nil, true, true
    end
  end
  local queue = open_queue(field:match('^%d+:%d+:(.*)$'))
  local fair = fair_key_of(queue, list)
  fair.running, fair.used = fair.running - 1, fair.used + microseconds
  fair.jobs, queue.jobs = fair.jobs - 1, queue.jobs - 1
  return list
end

-- The last step of every script that changes wait lists. Returns the names of the queues that are worth a fetch now.
local function save_holds(owner)
  if #new_holds > 0 then
    redis.call('HSET', holds_key(owner), unpack(new_holds))
    redis.call('SADD', HOLDERS, owner)
  end
  for ended in pairs(ended_owners) do
    if redis.call('EXISTS', holds_key(ended)) == 0 then redis.call('SREM', HOLDERS, ended) end
  end
  for semaphore in pairs(changed_semaphores) do
    if semaphore.period > 0 then expire_with_last_slot(semaphore.key) end
    for _, name in ipairs(redis.call('SMEMBERS', blocked_queues_key(semaphore))) do
      if semaphore.is_freed then make_due(name, semaphore, now()) else make_due_at_lapse(name, semaphore) end
    end
  end
  save_wait_state()
  local names = {}
  for name in pairs(changed_queues) do names[#names + 1] = name end
  return names
end
