-- Removes jobs from the working set and applies their effects. A job that is not there has been settled or recovered
-- already, so its effects are skipped: they happen once, however often the script is sent.
-- Returns nil in a closed epoch. Otherwise it returns {position, error} for each job that its destination refused,
-- which stays in the working set; the error of a key that refused an effect; and the changed and the filled queues.
local args = arguments [[
  STRIKES, RETRY, DEAD, SCHEDULE, INCIDENTS, INCIDENT_TOTALS, other_keys: declared,
  working: key, epoch, owner, rules?, dead_since, dead_last_rank,
  -- One that ends no job of ours has no field. `microseconds` is how long the job had its thread.
  settlements: [{field?, destination?, score, entry, entry_end, microseconds, effects: [{kind, first, second}]}]
]]
local working_set = require 'working_set/working_set'

if redis.call('HGET', args.working, 'epoch') ~= args.epoch then return false end

local set, any_dead = working_set.open(args), false
-- An effect's file has `apply(set, effect)`, which follows the job's removal. Its `finish(set)`, if any, ends the script.
local EFFECTS = registered 'effects'
local SORTED_SETS = {retry = KEY.RETRY, schedule = KEY.SCHEDULE, dead = KEY.DEAD, dead_unread = KEY.DEAD}

-- Returns Redis's error if the destination refuses the job.
local function move(job)
  local destination, key = job.destination, SORTED_SETS[job.destination]
  if key then
    local entry = job.entry
    if destination == 'dead_unread' then entry = entry .. cjson.encode(redis.call('HGET', set.key, job.field)) .. job.entry_end end
    local reply = redis.pcall('ZADD', key, job.score, entry)
    if type(reply) == 'table' then return reply.err end
    any_dead = any_dead or key == KEY.DEAD
    return nil
  end
  -- A destination's file has `move(set, job, payload)`, which puts the job there or returns Redis's error.
  local payload, of_feature = redis.call('HGET', set.key, job.field), (registered 'destinations')[destination]
  if of_feature then return working_set.feature(set, of_feature).move(set, job, payload) end
  local push, new_strikes = destination == 'back' and 'LPUSH' or 'RPUSH', destination == 'strike' and 1 or 0
  return require('working_set/give_back').job(set, job, payload, push, new_strikes)
end

local refused, departures, features = {}, set.departures, set.features
for position = 1, #args.settlements do
  local job = args.settlements[position]
  local field, effects = job.field, job.effects
  for i = 1, field and #departures or 0 do departures[i].leave(set, job) end
  local refusal = job.destination and (not field or redis.call('HEXISTS', set.key, field) == 1) and move(job)
  if refusal then refused[#refused + 1] = {position - 1, refusal} end
  -- Only a job of ours stays after a refusal, so another's effects have no second chance.
  if not field or (not refusal and redis.call('HDEL', set.key, field, 'started:' .. field:match('^%d+')) > 0) then
    for i = 1, #effects do
      local name = EFFECTS[effects[i].kind]
      local feature = features[name] or working_set.feature(set, name)
      feature.apply(set, effects[i])
    end
  end
end

working_set.finish(set)
if any_dead then require('store/dead_set').trim(args.dead_since, args.dead_last_rank) end
return {refused, set.refusal, set.changed_queues, set.filled_queues}
