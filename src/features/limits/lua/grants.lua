-- A job that has come from a wait list has a grant: a slot of each of its semaphores. The grant is filed under the job's
-- field, in a hash beside its owner's working set, so it needs no timeout: it ends with the settlement or the recovery.
local clock = require 'store/clock'
local slots = require 'limits/slots'
local wait_lists = require 'limits/wait_lists'
local wait_state = require 'limits/wait_state'
local integer = require('store/values').integer

local grants = {}

function grants.key(owner)
  return KEY.GRANTS_PREFIX .. owner
end

local function slot_name(owner, field)
  return owner .. ':' .. field:match('^%d+')
end

local new_grants, ended_owners, changed_semaphores = {}, {}, {}

function grants.give(owner, field, queue, list, needed)
  for _, semaphore in ipairs(needed) do
    redis.call('ZADD', semaphore.key, integer(slots.NEVER), slot_name(owner, field))
    if semaphore.period > 0 and not semaphore.is_kept then semaphore.is_kept = redis.call('PERSIST', semaphore.key) end
    semaphore.taken = semaphore.taken + 1
  end
  local fair = wait_lists.fair_key_of(queue, list)
  fair.running = fair.running + 1
  new_grants[#new_grants + 1] = field
  new_grants[#new_grants + 1] = list
end

local function let_lapse(semaphore, slot, after)
  redis.call('ZADD', semaphore.key, 'XX', 'LT', integer(clock.ms() + math.ceil(after)), slot)
  changed_semaphores[semaphore] = true
end

-- A rate counts from when its job really starts, so that jobs which waited for a thread cannot start in a bunch.
function grants.note_start(owner, field)
  for _, semaphore in ipairs(wait_lists.semaphores_of(redis.call('HGET', grants.key(owner), field) or '')) do
    if semaphore.period > 0 then let_lapse(semaphore, slot_name(owner, field), semaphore.period * wait_lists.START_MARGIN) end
  end
end

-- Returns the job's wait list, or false if it has no grant. After a crash, a start may have gone unheard.
function grants.take_back(owner, field, microseconds, crashed)
  local list = redis.call('HGET', grants.key(owner), field)
  if not list then return false end
  redis.call('HDEL', grants.key(owner), field)
  ended_owners[owner] = true

  local slot = slot_name(owner, field)
  for _, semaphore in ipairs(wait_lists.semaphores_of(list)) do
    if semaphore.period > 0 and (crashed or tonumber(redis.call('ZSCORE', semaphore.key, slot)) ~= slots.NEVER) then
      -- The clock counts whole milliseconds, so this one may be nearly over.
      let_lapse(semaphore, slot, semaphore.period + 1)
    else
      redis.call('ZREM', semaphore.key, slot)
      semaphore.taken, semaphore.is_freed, changed_semaphores[semaphore] = nil, true, true
    end
  end
  local queue = wait_state.open_queue(field:match('^%d+:%d+:(.*)$'))
  local fair = wait_lists.fair_key_of(queue, list)
  fair.running, fair.used = fair.running - 1, fair.used + microseconds
  fair.jobs, queue.jobs = fair.jobs - 1, queue.jobs - 1
  return list
end

-- False if jobs wait in the list, or a semaphore is full.
function grants.give_out_of_line(owner, field, list)
  -- The call may be a repeat, after a lost reply.
  if redis.call('HGET', grants.key(owner), field) == list then return true end
  local queue, needed = wait_state.open_queue(field:match('^%d+:%d+:(.*)$')), wait_lists.semaphores_of(list)
  grants.take_back(owner, field, 0, false)
  local is_line = #needed > 0 and redis.call('EXISTS', wait_lists.list_key(queue, list)) == 1
  if is_line or wait_lists.room_in(queue, needed) == 0 then return false end
  local fair = wait_lists.fair_key_of(queue, list)
  fair.jobs, queue.jobs = fair.jobs + 1, queue.jobs + 1
  grants.give(owner, field, queue, list, needed)
  return true
end

-- In place of `wait_state.save`, for a script that gives or ends grants.
function grants.save(owner)
  if #new_grants > 0 then
    redis.call('HSET', grants.key(owner), unpack(new_grants))
    redis.call('SADD', KEY.GRANT_OWNERS, owner)
  end
  for ended in pairs(ended_owners) do
    if redis.call('EXISTS', grants.key(ended)) == 0 then redis.call('SREM', KEY.GRANT_OWNERS, ended) end
  end
  for semaphore in pairs(changed_semaphores) do
    if semaphore.period > 0 then slots.expire_with_last_slot(semaphore.key) end
    for _, name in ipairs(redis.call('SMEMBERS', wait_lists.blocked_queues_key(semaphore))) do
      if semaphore.is_freed then wait_lists.make_due(name, semaphore, clock.ms()) else wait_lists.make_due_at_lapse(name, semaphore) end
    end
  end
  return wait_state.save()
end

return grants
