local INCIDENT_SECONDS = 7 * 24 * 3600

-- A process's own counters die with it, so the fleet's count of crashes and their victims is kept in Redis.
local function add_to_total(totals, name, count)
  redis.call('HINCRBY', totals, name, count)
  redis.call('EXPIRE', totals, INCIDENT_SECONDS)
end
