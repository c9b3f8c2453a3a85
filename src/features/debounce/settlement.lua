-- Equal debounced jobs run one at a time. The turn names a job's place in a working set, and is over once the job has
-- left it, however that came about.
local clock = require 'store/clock'
local records = require 'debounce/records'

local settlement = {}

local function is_running(working, field)
  return working and redis.call('HEXISTS', working, field) == 1
end

local function now()
  return string.format('%.6f', clock.seconds())
end

-- The condition is the job's mark, and the seconds for which its record must last.
function settlement.start(set, own_field, condition)
  local key, jid = records.parts(condition.first)
  local latest, state, working, field, begun, is_overtaken =
    unpack(redis.call('HMGET', key, 'latest', 'state', 'working', 'field', 'begun', 'overtaken:' .. jid))
  -- A turn that is the job's own shows that this call is a repeat, after a lost reply.
  if working == set.key and field == own_field then return true end
  if is_overtaken or is_running(working, field) or (state == 'started' and jid ~= '' and jid ~= latest) then return false end
  redis.call('HSET', key, 'working', set.key, 'field', own_field, 'begun', jid ~= '' and jid or begun or '')
  if jid == latest then
    if begun and begun ~= '' and begun ~= jid then redis.call('HSET', key, 'overtaken:' .. begun, '1') end
    redis.call('HSET', key, 'state', 'started')
    redis.call('HDEL', key, 'entry')
  end
  records.keep_for(key, condition.second)
  return true
end

-- A job waits for its turn in the scheduled set, where a push can replace it as before. Its `entry` is its mark.
function settlement.move(_, job, payload)
  local key, jid = records.parts(job.entry)
  local latest, working, field = unpack(redis.call('HMGET', key, 'latest', 'working', 'field'))
  local score = is_running(working, field) and job.score or now()
  local reply = redis.pcall('ZADD', KEY.SCHEDULE, score, payload)
  if type(reply) == 'table' then return reply.err end
  local _, strikes = require('working_set/working_set').parse(job.field)
  if strikes > 0 then require('working_set/strikes').remember(payload, strikes) end
  if jid == latest then redis.call('HSET', key, 'entry', payload, 'score', score, 'state', 'behind') end
end

-- The effect is a mark, and the seconds for which its record must last: '0' for a job that has ended for good.
function settlement.apply(_, effect)
  local key, jid = records.parts(effect.first)
  local latest, entry, score, state, working, field, jobs, begun =
    unpack(redis.call('HMGET', key, 'latest', 'entry', 'score', 'state', 'working', 'field', 'jobs', 'begun'))
  if not (latest or working) then return end
  local has_ended, has_runner = effect.second == '0', is_running(working, field)
  jobs = has_ended and jid ~= '' and redis.call('HINCRBY', key, 'jobs', -1) or tonumber(jobs) or 0
  if not has_runner and jobs <= 0 and (not entry or jid == latest) then return redis.call('DEL', key) end
  if has_ended then
    redis.call('HDEL', key, begun == jid and 'begun' or 'overtaken:' .. jid)
  else
    records.keep_for(key, effect.second)
  end
  if not has_runner and state == 'behind' and records.is_waiting(entry, score) then
    redis.call('ZADD', KEY.SCHEDULE, now(), entry)
    redis.call('HSET', key, 'score', now(), 'state', 'next')
  end
end

return settlement
