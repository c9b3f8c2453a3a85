-- Has a debounced job take the place of its twin in the scheduled set. The caller writes the job between the two steps.
local records = require 'debounce/records'

local replacing = {}
-- As `SPARE_LIFE` in mod.rs.
local SPARE_SECONDS = 86400

-- For a push whose quiet ends at the time `asked`. Returns nil if it is a repeat, after a lost reply. Otherwise the plan
-- has the job's `score`, the waiting `twin` if there is one, and that twin's jid as `later` if it was pushed after this job.
function replacing.plan(mark, asked)
  local key, jid = records.parts(mark)
  local latest, its_asked, deadline, entry, score, state, jobs, working =
    unpack(redis.call('HMGET', key, 'latest', 'asked', 'deadline', 'entry', 'score', 'state', 'jobs', 'working'))
  if latest == jid then return end
  local twin = records.is_waiting(entry, score) and entry
  return {
    key = key, jid = jid, asked = asked, twin = twin, later = twin and tonumber(its_asked) > tonumber(asked) and latest,
    score = twin and tonumber(deadline) < tonumber(asked) and deadline or asked, was_fetched = twin and state ~= 'new',
    jobs = jobs, has_record = latest or working,
  }
end

-- `leeway` is the ms for which later pushes may put off a job that replaces none.
function replacing.carry_out(plan, payload, leeway)
  local key = plan.key
  if plan.twin then
    redis.call('HSET', key, 'latest', plan.jid, 'asked', plan.asked, 'entry', payload, 'score', plan.score, 'state', 'new')
    return redis.call('ZREM', KEY.SCHEDULE, plan.twin)
  end
  local deadline, integer = plan.asked + leeway / 1000, require('store/values').integer
  redis.call('HSET', key, 'latest', plan.jid, 'asked', plan.asked, 'entry', payload, 'score', plan.score, 'state', 'new',
    'deadline', string.format('%.6f', deadline), 'jobs', integer((plan.jobs or 0) + 1))
  local life = integer(math.max(math.ceil(deadline - require('store/clock').seconds()), 0) + SPARE_SECONDS)
  if plan.has_record then records.keep_for(key, life) else redis.call('EXPIRE', key, life) end
end

return replacing
