-- At maxmemory Redis refuses a script's first write unless that write frees memory, and allows all later ones.
-- Our scripts move jobs on, without which a full Redis could never drain, so each opens by deleting a missing key.
-- Redis 7 has a flag for this, but Redis 6.2 and Dragonfly cannot parse the line that carries it.
-- Dragonfly can refuse any write of a script, so every script also writes a job to its new key before it removes it.
redis.call('DEL', table.remove(KEYS, 1))

-- Deadlines are on Redis's clock, so that the clocks of the hosts do not matter.
local function now_ms()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end
