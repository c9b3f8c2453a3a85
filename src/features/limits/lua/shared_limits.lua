-- Queues take turns at a semaphore that they share. Every one of them hears of a free slot, but the fetch that is nearest
-- to Redis would always come first. So a fetch leaves a share of the slots to each waiting queue that was served less
-- recently than its own. `served:<semaphore>` has that order, for as long as several queues wait.
local clock = require 'store/clock'
local wait_lists = require 'limits/wait_lists'
local wait_state = require 'limits/wait_state'
local integer = require('store/values').integer

local shared_limits = {}

-- A queue that has not come for a slot in this many ms has no free thread, and is not waited for until it next fetches.
local PATIENCE = 1000
-- A fetch that has left slots to others comes back this soon, for those that they did not take.
local LOOK_AGAIN = 50

local function served_key(semaphore)
  return KEY.SERVED_PREFIX .. semaphore.id
end

local function is_coming(name, semaphore)
  local due = tonumber(redis.call('ZSCORE', wait_state.due_key(name), semaphore.id))
  if not due or due > clock.ms() then wait_lists.make_due(name, semaphore, clock.ms()) end
  return not due or due + PATIENCE > clock.ms()
end

-- Whether only this queue has jobs set aside, which spares a look for rivals at each semaphore.
local waiting_queues
local function is_alone(queue)
  waiting_queues = waiting_queues or redis.call('SCARD', KEY.WAITING_QUEUES)
  return waiting_queues == 1 and not queue.is_new
end

local function slots_owed(queue, semaphore)
  local waiting, owed = redis.call('SMEMBERS', wait_lists.blocked_queues_key(semaphore)), 0
  local rivals = {}
  for _, name in ipairs(waiting) do rivals[#rivals + 1] = name ~= queue.name and name or nil end
  semaphore.has_rivals = #rivals > 0
  if #rivals == 0 then return 0 end

  local served = redis.call('ZMSCORE', served_key(semaphore), queue.name, unpack(rivals))
  local share = math.ceil(wait_lists.size_of(queue, semaphore) / (#rivals + 1))
  for i, name in ipairs(rivals) do
    if (tonumber(served[i + 1]) or 0) < (tonumber(served[1]) or 0) and is_coming(name, semaphore) then
      owed = owed + math.min(share, tonumber(redis.call('HGET', wait_state.blocked_counts_key(name), semaphore.name)) or 1)
    end
  end
  return owed
end

-- The free slots that this queue may take.
function shared_limits.slots_in_turn(queue, semaphore)
  local free = wait_lists.free_slots(queue, semaphore)
  if free <= 0 or is_alone(queue) then return free end
  queue.owes = queue.owes or {}
  if not queue.owes[semaphore] then
    queue.owes[semaphore] = slots_owed(queue, semaphore)
    if queue.owes[semaphore] > 0 then wait_lists.make_due(queue.name, semaphore, clock.ms() + LOOK_AGAIN) end
  end
  return free - queue.owes[semaphore]
end

-- Takes a set of semaphores.
function shared_limits.note_served(queue, served)
  local unshared = {}
  for semaphore in pairs(served) do
    local key = served_key(semaphore)
    if semaphore.has_rivals then
      local latest = tonumber(redis.call('ZRANGE', key, -1, -1, 'WITHSCORES')[2]) or 0
      redis.call('ZADD', key, integer(latest + 1), queue.name)
      -- The other queues may be cleared.
      redis.call('PEXPIRE', key, integer(semaphore.period + 86400000))
    else
      unshared[#unshared + 1] = key
    end
  end
  if unshared[1] then redis.call('DEL', unpack(unshared)) end
end

return shared_limits
