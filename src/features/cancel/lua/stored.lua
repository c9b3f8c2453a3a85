-- Removes and ends a job that no process has.
local claims = require 'ending/claims'
local ending = require 'ending/ending'
local lists = require 'queued/lists'
local places = require 'queued/places'

local stored = {}
stored.STAND_IN = 'Sidekiq::Oxide::CancelledJob'
-- LREM walks the list from one end.
stored.DEEPEST_REMOVED = 100000

-- Far from both ends of a list, a job is overwritten with one that does nothing, which takes no walk. That has the
-- job's own jid, unless one is given.
function stored.overwrite(key, index, payload, jid)
  local job = cjson.decode(payload)
  -- cjson would round the stamp, and write an empty list as an object.
  local stamp = string.format('%.17g', tonumber(job.enqueued_at) or 0)
  local fields = cjson.encode({class = stored.STAND_IN, jid = jid or job.jid, queue = job.queue, retry = false})
  redis.call('LSET', key, index, '{"args":[],"created_at":' .. stamp .. ',"enqueued_at":' .. stamp .. ',' .. fields:sub(2))
end

-- In a list, the job must be at `index`. `wait_list` names its keys, for the history. Returns how many entries of the list
-- Redis had to pass, or nil if a sorted set no longer has the job.
function stored.cancel(place, payload, index, wait_list)
  local key, depth = places.key(place), 0
  if place.kind == 'set' then
    local score = redis.call('ZSCORE', key, payload)
    if not score then return end
    if claims.marked()[tonumber(score)] then claims.withdraw(payload) end
    redis.call('ZREM', key, payload)
  else
    local from_front = redis.call('LLEN', key) - 1 - index
    depth = math.min(index, from_front)
    if depth > stored.DEEPEST_REMOVED then
      stored.overwrite(key, index, payload)
      depth = 0
    else
      redis.call('LREM', key, index < from_front and 1 or -1, payload)
      lists.KINDS[place.kind].removed(place.queue, place.name)
    end
  end
  ending.end_job(payload, nil, 'cancelled', {wait_list = wait_list or place.kind == 'wait_list' and place.name})
  return depth
end

return stored
