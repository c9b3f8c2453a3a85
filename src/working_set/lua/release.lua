-- Returns a part of a process's jobs to the front of their queues. Once none is left, it removes the process's keys.
-- ARGV[5..] are the fields, newest first, so that the oldest job ends up at the very front. KEYS[8..] are their queues.
-- Returns nil if the owner has renewed its lease or a peer has finished first. Otherwise it returns how many fields
-- it dealt with, the payloads that went back, whether the keys are gone, and the error of a queue that refused a job.
local working, strikes_key, leases, processes, pulse, queues, totals = unpack(KEYS, 1, 7)
local owner, lapsed_before, crashed, budget = ARGV[1], tonumber(ARGV[2]), ARGV[3] == '1', tonumber(ARGV[4])
-- The caller only reads the jid, and a payload that killed its owner by its size must not kill the caller too.
local LARGEST_RETURNED = 65536

local deadline = redis.call('ZSCORE', leases, owner)
if lapsed_before and not (deadline and tonumber(deadline) < lapsed_before) then return false end
-- Without an epoch the owner can take no more, should it wake up between two parts.
redis.call('HDEL', working, 'epoch')

-- Redis is not told when a fresh job starts, so a crash strikes all of those. A struck job says when it starts.
local function strikes_for_crash(token, strikes)
  if not crashed then return 0 end
  return tonumber(redis.call('HGET', working, 'started:' .. token) or (strikes == 0 and 1 or 0))
end

local handled, returned, listed, refusal = 0, {}, {}, false
while handled < #ARGV - 4 and budget > 0 do
  handled = handled + 1
  local field = ARGV[handled + 4]
  local payload = redis.call('HGET', working, field)
  if payload then
    local token, strikes, queue = parse(field)
    local error = give_back(strikes_key, field, payload, 'RPUSH', strikes_for_crash(token, strikes))
    refusal = error or refusal
    if not error then
      redis.call('HDEL', working, field, 'started:' .. token)
      listed[queue] = listed[queue] or redis.pcall('SADD', queues, queue)
      returned[#returned + 1] = #payload <= LARGEST_RETURNED and payload or ''
    end
    budget = budget - #payload
  end
end

local function holds_no_job()
  if redis.call('HLEN', working) > 1000 then return false end
  for _, field in ipairs(redis.call('HKEYS', working)) do
    if parse(field) then return false end
  end
  return true
end

local finished = holds_no_job()
if finished then
  redis.call('DEL', working)
  redis.call('HDEL', processes, owner)
  redis.call('ZREM', leases, owner)
  if redis.call('EXISTS', leases) == 0 then redis.call('DEL', pulse) end
end
if lapsed_before then
  add_to_total(totals, 'recoveries', #returned)
  add_to_total(totals, 'crashes', finished and 1 or 0)
end
return {handled, returned, finished and 1 or 0, refusal}
