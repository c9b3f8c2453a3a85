-- Looks for heads where their records say that they are. A process without this gem can remove one unannounced.
local grants = require 'limits/grants'
local mark = require 'order/mark'
local wait_lists = require 'limits/wait_lists'

local whereabouts = {}

-- Once a script has read this much, it takes the remaining heads to be in their places.
local jobs_left, bytes_left, LONGEST_LIST = 3000, 4194304, 200

local function add_mark(marks, payload)
  jobs_left, bytes_left = jobs_left - 1, bytes_left - #payload
  local job = mark.of(payload)
  if job then marks[job.line] = job.id end
end

local function is_spent()
  return jobs_left <= 0 or bytes_left <= 0
end

-- By line, the ids of the marked jobs that workers have.
local running
function whereabouts.running()
  if running then return running end
  running = {}
  for _, owner in ipairs(redis.call('SMEMBERS', KEY.GRANT_OWNERS)) do
    for _, field in ipairs(is_spent() and {} or redis.call('HKEYS', grants.key(owner))) do
      if not is_spent() then add_mark(running, redis.call('HGET', KEY.WORKING_PREFIX .. owner, field) or '') end
    end
  end
  return running
end

local listed = {}
local function may_be_listed(head)
  local key = wait_lists.list_key({name = head.queue}, head.list)
  if listed[key] == nil then
    local length = redis.call('LLEN', key)
    listed[key] = length <= LONGEST_LIST and {}
    for index = 0, listed[key] and length - 1 or -1 do
      if not is_spent() then add_mark(listed[key], redis.call('LINDEX', key, index)) end
    end
  end
  return not listed[key] or listed[key][head.line] == head.id
end

local function is_in_set(head)
  local marks = {}
  for _, set in ipairs({KEY.RETRY, KEY.SCHEDULE}) do
    for _, entry in ipairs(redis.call('ZRANGEBYSCORE', set, head.at, head.at, 'LIMIT', 0, LONGEST_LIST)) do add_mark(marks, entry) end
  end
  return marks[head.line] == head.id
end

function whereabouts.has_left(head)
  if is_spent() then return false end
  local is_missing = head.state == 'away' and not is_in_set(head)
    or head.state == 'admitted' and not may_be_listed(head) and whereabouts.running()[head.line] ~= head.id
  return is_missing and not is_spent()
end

return whereabouts
