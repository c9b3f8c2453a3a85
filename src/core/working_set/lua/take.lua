-- Moves jobs from queues into the working set, each under the field "token:strikes:queue".
-- KEYS[3..] are the queues and ARGV[6..] their quotas. With ARGV[5], it takes no more than half of a queue.
-- Returns nil in a closed epoch. Otherwise it returns, for each queue, how many jobs are left in it, and its jobs.
-- In place of that number stands Redis's error for a key that is not a list, or -1 for a queue that was not read.
-- A job is its payload or, for a struck job, the number of its strikes: reading the payload may be what killed its last
-- process, so start.lua hands it over only once that would count.
local working, strikes_key = KEYS[1], KEYS[2]
local token, room, budget, half = tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4]), ARGV[5] == '1'

if redis.call('HGET', working, 'epoch') ~= ARGV[1] then return false end

local any_strikes

-- A job's strikes travel with it: out of the shared set, into its field.
-- Version 0.1 files them under the whole payload, and later ones under its digest.
local function take_strikes(payloads)
  if any_strikes == nil then any_strikes = redis.call('EXISTS', strikes_key) == 1 end
  if not any_strikes then return end
  local members, strikes = {}, {}
  for i = 1, #payloads do members[2 * i - 1], members[2 * i] = payloads[i], redis.sha1hex(payloads[i]) end
  for m, score in ipairs(redis.pcall('ZMSCORE', strikes_key, unpack(members))) do
    if score and redis.call('ZREM', strikes_key, members[m]) == 1 then
      local i = math.ceil(m / 2)
      strikes[i] = math.max(strikes[i] or 0, math.floor(tonumber(score) % 1000))
    end
  end
  return strikes
end

local function store(payloads, queue, jobs)
  local strikes, fields, taken = take_strikes(payloads), {}, #jobs
  for i = 1, #payloads do
    local struck = strikes and strikes[i]
    fields[2 * i - 1], fields[2 * i] = string.format('%d:%d:', token, struck or 0) .. queue, payloads[i]
    jobs[taken + i] = struck or payloads[i]
    token = token + 1
  end
  redis.call('HSET', working, unpack(fields))
  return fields
end

-- Only reading a payload tells its size. Those so far show how many fit the budget, but the next may be far larger.
local MOST_READ_AT_ONCE, largest = 8, nil

-- Reads jobs from the front of the queue, up to and including the one that passes the byte budget.
local function read_front(key, count)
  local payloads = {}
  while #payloads < count and budget > 0 do
    local step = math.min(count - #payloads, MOST_READ_AT_ONCE, largest and math.ceil(budget / largest) or 1)
    local found = redis.call('LRANGE', key, -#payloads - step, -#payloads - 1)
    for i = #found, 1, -1 do
      if budget <= 0 then break end
      payloads[#payloads + 1], budget, largest = found[i], budget - #found[i], math.max(largest or 1, #found[i])
    end
  end
  return payloads
end

local function take_from(key, quota, queue)
  local jobs = {}
  if quota > 0 and (room == 0 or budget <= 0) then return {-1, jobs} end
  local length = redis.pcall('LLEN', key)
  if type(length) == 'table' then return {length.err, jobs} end

  local wanted = math.min(quota, room, half and math.ceil(length / 2) or length)
  while #jobs < wanted and budget > 0 do
    local payloads = read_front(key, math.min(256, wanted - #jobs))
    store(payloads, queue, jobs)
    redis.call('LTRIM', key, 0, -#payloads - 1)
  end
  -- What was left for the peers must not be overtaken by jobs of a later queue.
  room = half and #jobs < math.min(quota, length) and 0 or room - #jobs
  -- Redis announces the next change to a key that was read since it last changed. So a queue that we have emptied is
  -- read once more, and one with a backlog is not: other processes' fetches would each be announced to us.
  if #jobs > 0 and #jobs == length then redis.call('EXISTS', key) end
  return {length - #jobs, jobs}
end
