-- Deadlines are on Redis's clock, so that the clocks of the hosts do not matter. A script reads it once.
local clock = {}
local microseconds

function clock.microseconds()
  if not microseconds then
    local time = redis.call('TIME')
    microseconds = time[1] * 1e6 + time[2]
  end
  return microseconds
end

function clock.ms()
  return math.floor((microseconds or clock.microseconds()) / 1000)
end

function clock.seconds()
  return (microseconds or clock.microseconds()) / 1e6
end

return clock
