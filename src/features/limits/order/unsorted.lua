-- A job whose keys the classifier could not find gets them on a worker's thread. If its class is ordered, no later job
-- may reach a line before it. So such jobs take a wait list with one slot, and while that is in use, so do all ordered
-- jobs of the queue. Each has the slot only until it has found its line.
--
-- A follower is there only for its order, and the queue's notes keep its mark. Followers go to their lines together as
-- soon as the job before them has, or under a steady load the list would never empty.
local wait_lists = require 'limits/wait_lists'

local unsorted = {}
-- What the classifier gives for such a job, in place of a mark.
unsorted.SIGN = '?~'

local function semaphore_id(name)
  return '(unsorted)/0/' .. redis.sha1hex(name):sub(1, 12)
end

function unsorted.list(name)
  return '?|' .. semaphore_id(name)
end

function unsorted.has_jobs(name)
  return redis.call('EXISTS', wait_lists.list_key({name = name}, unsorted.list(name)), KEY.SLOTS_PREFIX .. semaphore_id(name)) > 0
end

local function note_of(name, payload)
  return KEY.KEY_NOTES_PREFIX .. name, 'mark:' .. redis.sha1hex(payload)
end

function unsorted.keep_mark(name, payload, text)
  local key, field = note_of(name, payload)
  redis.call('HSET', key, field, text)
end

-- False for a job that is no follower, or whose note has been dropped.
function unsorted.take_mark(name, payload)
  local key, field = note_of(name, payload)
  local text = redis.call('HGET', key, field)
  if text then redis.call('HDEL', key, field) end
  return text
end

return unsorted
