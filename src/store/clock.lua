-- Deadlines are on Redis's clock, so that the clocks of the hosts do not matter.
local function now_ms()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end
