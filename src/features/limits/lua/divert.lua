-- Only Ruby can tell a job's keys. So a job whose class has a limit or a fair key is first diverted to its queue's list
-- of unclassified jobs. That is one step for the whole fleet, which keeps the jobs in order.
local held = require 'limits/held'
local rules = require 'limits/rules'
local wait_state = require 'limits/wait_state'
local integer = require('store/values').integer

local divert = {}
local MOST_READ_AT_ONCE = 8
divert.MOST_READ = 1000
-- What this script may still read in search of such jobs, over all its lists.
local unread = {jobs = divert.MOST_READ, bytes = 1048576}

function divert.may_read()
  return unread.jobs > 0 and unread.bytes > 0
end

-- Gives `visit` the jobs at the front of a list, in turn, until it returns false or the script's work is done.
-- Only reading a payload tells its size, so the steps begin small, and stay so among large jobs.
function divert.each_from_front(key, visit)
  local position, step, largest, jobs, bytes = -1, 1, 1, unread.jobs, unread.bytes
  while jobs > 0 and bytes > 0 do
    local found = redis.pcall('LRANGE', key, integer(position - step + 1), integer(position))
    local goes_on = #found == step
    for i = #found, 1, -1 do
      local size = #found[i]
      jobs, bytes = jobs - 1, bytes - size
      if size > largest then largest = size end
      if not visit(found[i]) or bytes <= 0 then
        goes_on = false
        break
      end
    end
    if not goes_on then break end
    position, step = position - step, math.min(step * 2, MOST_READ_AT_ONCE, jobs, math.ceil(bytes / largest))
  end
  unread.jobs, unread.bytes = jobs, bytes
end

-- Moves jobs from the front of a list to the back of those that `destination_of` names for them, until `wanted` others
-- stand at the front. Returns how many others do, how many were moved, and the lists that were empty before.
function divert.move_aside(key, wanted, destination_of)
  local others, piles, moved, were_empty = {}, {}, 0, {}
  divert.each_from_front(key, function(payload)
    local destination = destination_of(payload)
    if destination then piles[destination], moved = piles[destination] or {}, moved + 1 end
    local pile = destination and piles[destination] or #others < wanted and others
    if pile then pile[#pile + 1] = payload end
    return pile
  end)
  if moved > 0 then
    for destination, pile in pairs(piles) do were_empty[destination] = redis.call('LPUSH', destination, unpack(pile)) == #pile end
    redis.call('LTRIM', key, 0, -moved - #others - 1)
    for i = #others, 1, -1 do redis.call('RPUSH', key, others[i]) end
  end
  return #others, moved, were_empty
end

-- Diverts such jobs, and holds those of paused classes, until `wanted` others stand at the front of `key`, which has
-- the queue's next jobs. Returns how many others do, and whether the diverted ones are the only unclassified jobs.
function divert.from_front(name, key, wanted)
  if not rules.exist() and not next(held.pauses().classes) then return wanted, false end
  local unclassified = wait_state.unclassified_key(name)
  local others, _, were_empty = divert.move_aside(key, wanted, function(payload)
    -- An argument that looks like a class with rules only takes its job the longer way.
    local class = held.class_named(rules.classes, payload)
    -- An ordered job is held only once it is its key's head, or another class's job of that key could overtake it.
    local is_ordered = class and rules.classes[class] == rules.ORDERED
    return not is_ordered and held.list_for(name, payload, false) or class and unclassified
  end)
  if were_empty[unclassified] then redis.call('SADD', KEY.WAITING_QUEUES, name) end
  return others, were_empty[unclassified]
end

return divert
