-- A job whose keys the classifier could not find gets them on a worker's thread. If its class is ordered, no later job
-- may reach a line before it. So such jobs take a wait list with one slot, and while that is in use, so do all ordered
-- jobs of the queue. Each has the slot only until it has found its line.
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

return unsorted
