-- Returns a part of a process's jobs to the front of their queues or wait lists. Once none is left, it removes the process's keys.
-- ARGV[5..] are the fields, newest first, so that the oldest job ends up at the very front. The last KEYS are their queues.
-- A peer passes the time before which the lease must have ended; a process that releases its own jobs passes none.
-- Returns nil if the owner has renewed its lease or a peer has finished first. Otherwise it returns how many fields
-- it dealt with, the queue and payload of each job that went back, whether the keys are gone, and a queue's refusal.
local working, strikes_key, leases, processes, pulse, queues, totals, recovered, own_rules = unpack(KEYS, 1, 9)
local owner, lapsed_before, crashed, budget = ARGV[1], tonumber(ARGV[2]), ARGV[3] == '1', tonumber(ARGV[4])
-- The caller only reads a few fields, and a payload that killed its owner by its size must not kill the caller too.
local LARGEST_RETURNED = 1048576
local MOST_RECOVERED_KEPT = 10000

local deadline = redis.call('ZSCORE', leases, owner)
if lapsed_before and not (deadline and tonumber(deadline) < lapsed_before) then return false end
-- Without an epoch the owner can take no more, should it wake up between two parts.
redis.call('HDEL', working, 'epoch')
if lapsed_before then
  -- An owner that was only frozen or cut off learns from this that its jobs were recovered, and not lost by Redis.
  redis.call('ZADD', recovered, string.format('%d', now_ms()), owner)
  redis.call('ZREMRANGEBYRANK', recovered, 0, -MOST_RECOVERED_KEPT - 1)
  redis.call('EXPIRE', recovered, INCIDENT_SECONDS)
end

-- Redis is not told when a fresh job starts, so a crash strikes all of those. A struck job says when it starts.
-- An owner with hung jobs has named them. They are why it ended, however it did, so they alone are struck.
local hung = redis.call('HGET', working, 'hung')
local function strikes_for_crash(token, strikes)
  if hung then return (' ' .. hung .. ' '):find(' ' .. token .. ' ', 1, true) and 1 or 0 end
  if not crashed then return 0 end
  return tonumber(redis.call('HGET', working, 'started:' .. token) or (strikes == 0 and 1 or 0))
end

local has_holds = redis.call('EXISTS', holds_key(owner)) == 1
local handled, returned, listed, refusal = 0, {}, {}, false
while handled < #ARGV - 4 and budget > 0 do
  handled = handled + 1
  local field = ARGV[handled + 4]
  local payload = redis.call('HGET', working, field)
  if payload then
    local token, strikes, queue = parse(field)
    local list = has_holds and end_hold(owner, field, 0, true)
    local error = give_back(strikes_key, field, payload, list, 'RPUSH', strikes_for_crash(token, strikes))
    refusal = error or refusal
    if not error then
      redis.call('HDEL', working, field, 'started:' .. token)
      listed[queue] = listed[queue] or redis.pcall('SADD', queues, queue)
      returned[#returned + 1] = {queue, #payload <= LARGEST_RETURNED and payload or ''}
    end
    budget = budget - #payload
  end
end

save_holds(owner)

local function holds_no_job()
  -- Beside jobs, it holds only a field or two of its own and a mark for each job.
  if redis.call('HLEN', working) > 100 then return false end
  for _, field in ipairs(redis.call('HKEYS', working)) do
    if parse(field) then return false end
  end
  return true
end

local finished = holds_no_job()
if finished then
  redis.call('DEL', working)
  redis.call('UNLINK', own_rules)
  redis.call('HDEL', processes, owner)
  redis.call('ZREM', leases, owner)
  if redis.call('EXISTS', leases) == 0 then redis.call('DEL', pulse) end
end
if lapsed_before then
  add_to_total(totals, 'recoveries', #returned)
  add_to_total(totals, 'crashes', finished and 1 or 0)
end
return {handled, returned, finished and 1 or 0, refusal}
