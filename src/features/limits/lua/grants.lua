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

local new_grants, taken_back, changed_semaphores = {}, {}, {}
-- The fields of the grants that have ended, and by semaphore the slots that are free, until `flush`.
local ended, freed, has_ended_any = {}, {}, false
local NEVER = integer(slots.NEVER)

-- A script is about one owner. Past its first few jobs, it reads all of that owner's grants at once.
local looked_up, all_grants = 0, nil
local function list_of(owner, field)
  looked_up = looked_up + 1
  if looked_up == 4 and redis.call('HLEN', grants.key(owner)) <= 1000 then
    local found = redis.call('HGETALL', grants.key(owner))
    all_grants = {}
    for i = 1, #found, 2 do all_grants[found[i]] = found[i + 1] end
  end
  if all_grants then return all_grants[field] or false end
  return redis.call('HGET', grants.key(owner), field)
end

-- `fields` has each job's field at an odd position, as for HSET.
function grants.give(owner, fields, queue, list, needed)
  local count, scored = #new_grants, {}
  for i = 1, #fields, 2 do
    new_grants[count + i], new_grants[count + i + 1] = fields[i], list
    if needed[1] then scored[i], scored[i + 1] = NEVER, slot_name(owner, fields[i]) end
  end
  for i = 1, #needed do
    local semaphore = needed[i]
    redis.call('ZADD', semaphore.key, unpack(scored))
    if semaphore.period > 0 and not semaphore.is_kept then semaphore.is_kept = redis.call('PERSIST', semaphore.key) end
    semaphore.taken = semaphore.taken + #fields / 2
  end
  local fair = wait_lists.fair_key_of(queue, list)
  fair.running = fair.running + #fields / 2
end

-- Writes what `take_back` has gathered, for a script that goes on to count slots.
function grants.flush(owner)
  if not ended[1] then return end
  redis.call('HDEL', grants.key(owner), unpack(ended))
  for semaphore, its_slots in pairs(freed) do
    redis.call('ZREM', semaphore.key, unpack(its_slots))
    semaphore.taken, semaphore.is_freed, changed_semaphores[semaphore] = nil, true, true
  end
  ended, freed, has_ended_any = {}, {}, true
end

local function let_lapse(semaphore, slot, after)
  redis.call('ZADD', semaphore.key, 'XX', 'LT', integer(clock.ms() + math.ceil(after)), slot)
  changed_semaphores[semaphore] = true
end

-- A rate counts from when its job really starts, so that jobs which waited for a thread cannot start in a bunch.
function grants.note_start(owner, field)
  for _, semaphore in ipairs(wait_lists.semaphores_of(list_of(owner, field) or '')) do
    if semaphore.period > 0 then let_lapse(semaphore, slot_name(owner, field), semaphore.period * wait_lists.START_MARGIN) end
  end
end

-- Returns the job's wait list, or false if it has no grant. After a crash, a start may have gone unheard.
function grants.take_back(owner, field, microseconds, crashed)
  local list = not taken_back[field] and list_of(owner, field)
  if not list then return false end
  ended[#ended + 1], taken_back[field] = field, true

  local needed = wait_lists.semaphores_of(list)
  for i = 1, #needed do
    local semaphore, slot = needed[i], slot_name(owner, field)
    if semaphore.period > 0 and (crashed or tonumber(redis.call('ZSCORE', semaphore.key, slot)) ~= slots.NEVER) then
      -- The clock counts whole milliseconds, so this one may be nearly over.
      let_lapse(semaphore, slot, semaphore.period + 1)
    elseif freed[semaphore] then
      table.insert(freed[semaphore], slot)
    else
      freed[semaphore] = {slot}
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
  grants.flush(owner)
  local is_line = #needed > 0 and redis.call('EXISTS', wait_lists.list_key(queue, list)) == 1
  if is_line or wait_lists.room_in(queue, needed) == 0 then return false end
  local fair = wait_lists.fair_key_of(queue, list)
  fair.jobs, queue.jobs = fair.jobs + 1, queue.jobs + 1
  grants.give(owner, {field, list}, queue, list, needed)
  return true
end

-- In place of `wait_state.save`, for a script that gives or ends grants.
function grants.save(owner)
  grants.flush(owner)
  if #new_grants > 0 then
    redis.call('HSET', grants.key(owner), unpack(new_grants))
    redis.call('SADD', KEY.GRANT_OWNERS, owner)
  elseif has_ended_any and redis.call('EXISTS', grants.key(owner)) == 0 then
    redis.call('SREM', KEY.GRANT_OWNERS, owner)
  end
  local due = {}
  for semaphore in pairs(changed_semaphores) do
    if semaphore.period > 0 then slots.expire_with_last_slot(semaphore.key) end
    for _, name in ipairs(redis.call('SMEMBERS', wait_lists.blocked_queues_key(semaphore))) do
      if semaphore.is_freed then
        due[name] = due[name] or {}
        table.insert(due[name], semaphore)
      else
        wait_lists.make_due_at_lapse(name, semaphore)
      end
    end
  end
  for name, semaphores in pairs(due) do wait_lists.make_all_due(name, semaphores) end
  return wait_state.save()
end

return grants
