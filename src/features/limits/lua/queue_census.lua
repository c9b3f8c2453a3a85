-- Tells the jobs of a queue that more workers could start from those that they could not, and samples their ages.
local clock = require 'store/clock'
local held = require 'limits/held'
local slots = require 'limits/slots'
local wait_lists = require 'limits/wait_lists'
local wait_state = require 'limits/wait_state'
local integer = require('store/values').integer

local queue_census = {}
queue_census.LISTS_SAMPLED = 500
local bytes_left = 4194304
-- A worker with a free thread takes a slot well within this many ms, so a busy limit does not flicker between the two.
local OVERDUE_AFTER = 1000
local STAMP = '"enqueued_at":'

-- Active Job's arguments have a stamp too, as text. Sidekiq's own comes after them.
local function add_first_stamp(stamps, key)
  local payload = bytes_left > 0 and redis.call('LINDEX', key, -1) or ''
  local _, at = payload:find(STAMP, 1, true)
  local stamp
  while at do
    stamp = payload:match('^%s*([%d.]+)', at + 1) or stamp
    _, at = payload:find(STAMP, at, true)
  end
  stamps[#stamps + 1], bytes_left = stamp, bytes_left - #payload
end

-- Only a fetch wakes a blocked list, so without a free thread it stays blocked though its limit has room. Returns up to
-- `most` such lists, each with its semaphore.
local function overdue_lists(queue, sampled_blockers, most)
  local key, due_by = wait_state.due_key(queue.name), clock.ms() - OVERDUE_AFTER
  local ids, seen, found, count = redis.call('ZRANGEBYSCORE', key, '-inf', integer(due_by), 'LIMIT', 0, most), {}, {}, 0
  -- A long rate is due before it has room, and many of those would hide the rest.
  if #ids == most then
    for _, blocker in pairs(sampled_blockers) do
      if (tonumber(redis.call('ZSCORE', key, blocker.id)) or slots.NEVER) <= due_by then ids[#ids + 1] = blocker.id end
    end
  end
  for _, id in ipairs(ids) do
    local semaphore = wait_lists.open_semaphore(id)
    local wanted = seen[id] and 0 or math.min(wait_lists.free_slots(queue, semaphore), most - count)
    seen[id] = true
    for _, list in ipairs(wanted > 0 and redis.call('ZRANGE', wait_lists.blocked_key(queue, semaphore), 0, wanted - 1) or {}) do
      found[list], count = semaphore, count + 1
    end
  end
  return found
end

-- Returns how many jobs wait only for a turn, and the stamps of some. Then the same for each limit, by its name.
function queue_census.of_wait_lists(name, most)
  local queue, stamps, of_limit, blockers = wait_state.open_queue(name), {}, {}, {}
  local counts = redis.call('HGETALL', wait_state.blocked_counts_key(name))
  for i = 1, #counts, 2 do of_limit[counts[i]] = {count = tonumber(counts[i + 1]), stamps = {}} end
  local sample = redis.call('SRANDMEMBER', wait_lists.lists_key(queue), most)
  for _, list in ipairs(sample) do blockers[list] = wait_lists.blocker_of(queue, list) end

  local for_turn, overdue = queue.ready + redis.call('LLEN', wait_state.unclassified_key(name)), overdue_lists(queue, blockers, most)
  add_first_stamp(stamps, wait_state.unclassified_key(name))
  -- Among many blocked lists, a sample can miss every ready one.
  for _, fair_name in ipairs(#sample == most and redis.call('ZRANGE', queue.turns, 0, math.floor(most / 10)) or {}) do
    local list = redis.call('LINDEX', wait_state.open_fair_key(queue, fair_name).ready_key, 0)
    if list then add_first_stamp(stamps, wait_lists.list_key(queue, list)) end
  end
  for list, semaphore in pairs(overdue) do
    local length, limit = redis.call('LLEN', wait_lists.list_key(queue, list)), of_limit[semaphore.name]
    for_turn = for_turn + length
    if limit then limit.count = limit.count - length end
    add_first_stamp(stamps, wait_lists.list_key(queue, list))
  end
  for _, list in ipairs(sample) do
    local limit = blockers[list] and (of_limit[blockers[list].name] or {stamps = {}})
    if not overdue[list] then add_first_stamp(limit and limit.stamps or stamps, wait_lists.list_key(queue, list)) end
  end
  return for_turn, stamps, of_limit
end

-- Returns how many jobs of the class the queue has held, and adds the first ones' stamps.
function queue_census.of_held(class, name, stamps)
  local count = 0
  for _, key in ipairs({held.keys(class, name)}) do
    count = count + redis.call('LLEN', key)
    add_first_stamp(stamps, key)
  end
  return count
end

return queue_census
