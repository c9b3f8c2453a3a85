-- A process's own counters die with it, so the fleet's record of crashes and their victims is kept in Redis.
local incidents = {}
local SECONDS, MOST_KEPT, MOST_RECOVERED_KEPT = 7 * 24 * 3600, 50, 10000

function incidents.count(name, count)
  redis.call('HINCRBY', KEY.INCIDENT_TOTALS, name, count)
  redis.call('EXPIRE', KEY.INCIDENT_TOTALS, SECONDS)
end

-- An owner that was only frozen or cut off learns from this that its jobs were recovered, and not lost by Redis.
function incidents.note_recovered(owner)
  redis.call('ZADD', KEY.RECOVERED, string.format('%d', require('store/clock').ms()), owner)
  redis.call('ZREMRANGEBYRANK', KEY.RECOVERED, 0, -MOST_RECOVERED_KEPT - 1)
  redis.call('EXPIRE', KEY.RECOVERED, SECONDS)
end

-- The effect of a poison pill's burial. `first` is its record.
function incidents.apply(_, effect)
  redis.call('LPUSH', KEY.INCIDENTS, effect.first)
  redis.call('LTRIM', KEY.INCIDENTS, 0, MOST_KEPT - 1)
  redis.call('EXPIRE', KEY.INCIDENTS, SECONDS)
  incidents.count('pills', 1)
end

return incidents
