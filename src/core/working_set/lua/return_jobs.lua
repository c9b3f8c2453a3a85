-- Returns a part of a process's jobs to the front of their queues. Once none is left, it removes the process's keys.
-- Returns nil if the owner has renewed its lease or a peer has finished first. Otherwise it returns how many fields
-- it dealt with, the queue and payload of each job that went back, whether the keys are gone, and a queue's refusal.
local args = arguments [[
  STRIKES, LEASES, PROCESSES, PULSE, QUEUES, INCIDENT_TOTALS, RECOVERED, other_keys: declared,
  working: key, rules_to_remove: key, owner, crashed: flag, budget: number,
  -- A peer gives the time before which the lease must have ended. A process that returns its own jobs gives none.
  lapsed_before?: number,
  -- Newest first, so that the oldest job ends up at the very front.
  fields: [text]
]]
local give_back = require 'working_set/give_back'
local incidents = require 'recovery/incidents'
local working_set = require 'working_set/working_set'

local working, owner, lapsed_before, budget = args.working, args.owner, args.lapsed_before, args.budget
-- The caller only reads a few fields, and a payload that killed its owner by its size must not kill the caller too.
local LARGEST_RETURNED = 1048576

local deadline = redis.call('ZSCORE', KEY.LEASES, owner)
if lapsed_before and not (deadline and tonumber(deadline) < lapsed_before) then return false end
-- Without an epoch the owner can take no more, should it wake up between two parts.
redis.call('HDEL', working, 'epoch')
if lapsed_before then incidents.note_recovered(owner) end

-- Redis is not told when a fresh job starts, so a crash strikes all of those. A struck job says when it starts.
-- An owner with hung jobs has named them. They are why it ended, however it did, so they alone are struck.
local hung = redis.call('HGET', working, 'hung')
local function strikes_for_crash(token, strikes)
  if hung then return (' ' .. hung .. ' '):find(' ' .. token .. ' ', 1, true) and 1 or 0 end
  if not args.crashed then return 0 end
  return tonumber(redis.call('HGET', working, 'started:' .. token) or (strikes == 0 and 1 or 0))
end

local set = working_set.open(args)
local handled, returned, listed, last_refusal = 0, {}, {}, false
for _, field in ipairs(args.fields) do
  if budget <= 0 then break end
  handled = handled + 1
  local payload = redis.call('HGET', working, field)
  if payload then
    local job, token, strikes, queue = {field = field, microseconds = 0, may_have_started = true}, working_set.parse(field)
    for _, feature in ipairs(set.departures) do feature.leave(set, job) end
    local refusal = give_back.job(set, job, payload, 'RPUSH', strikes_for_crash(token, strikes))
    last_refusal = refusal or last_refusal
    if not refusal then
      redis.call('HDEL', working, field, 'started:' .. token)
      if lapsed_before then require('store/witnesses').tell(payload, 'recovered', {worker = owner}) end
      listed[queue] = listed[queue] or redis.pcall('SADD', KEY.QUEUES, queue)
      returned[#returned + 1] = {queue, #payload <= LARGEST_RETURNED and payload or ''}
    end
    budget = budget - #payload
  end
end
working_set.finish(set)

local function has_no_job()
  -- Beside jobs, it has only a field or two of its own and a mark for each job.
  if redis.call('HLEN', working) > 100 then return false end
  for _, field in ipairs(redis.call('HKEYS', working)) do
    if working_set.parse(field) then return false end
  end
  return true
end

local finished = has_no_job()
if finished then
  redis.call('DEL', working)
  redis.call('UNLINK', args.rules_to_remove)
  redis.call('HDEL', KEY.PROCESSES, owner)
  redis.call('ZREM', KEY.LEASES, owner)
  if redis.call('EXISTS', KEY.LEASES) == 0 then redis.call('DEL', KEY.PULSE) end
end
if lapsed_before then
  incidents.count('recoveries', #returned)
  incidents.count('crashes', finished and 1 or 0)
end
return {handled, returned, finished and 1 or 0, last_refusal}
