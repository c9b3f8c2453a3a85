-- Has a capsule join the idle ones that serve its queues or, with `to_wake`, leave them. The first two listen for jobs,
-- and the others stand by. An entry is scored by when it lapses.
-- Joining returns {1} to a listener and {0} to the others. Leaving returns the capsules to wake, at most `to_wake`.
local args = arguments [[ @only_declared_keys, listeners: key, standby: key, wake_key: key, capsule, to_wake?: number ]]
local integer = require('store/values').integer

local listeners, standby, capsule, to_wake = args.listeners, args.standby, args.capsule, args.to_wake
local LISTENERS, LIFE_MS = 2, 3000
local now = require('store/clock').ms()

-- An entry beyond its life was written while Redis's clock ran ahead.
local function live(key)
  return redis.call('ZRANGEBYSCORE', key, integer(now), integer(now + LIFE_MS), 'LIMIT', 0, to_wake or LISTENERS)
end

local function enter(key)
  redis.call('ZADD', key, integer(now + LIFE_MS), capsule)
  redis.call('PEXPIRE', key, LIFE_MS)
end

if to_wake then
  redis.call('ZREM', listeners, capsule)
  redis.call('ZREM', standby, capsule)
  local woken = to_wake > 0 and live(standby) or {}
  if #woken > 0 then redis.call('ZREM', standby, unpack(woken)) end
  return woken
end

local listening = live(listeners)
if #listening < LISTENERS or listening[1] == capsule or listening[2] == capsule then
  enter(listeners)
  redis.call('ZREM', standby, capsule)
  -- Only the listeners tidy up, so that standing by stays cheap.
  for _, key in ipairs({listeners, standby}) do redis.call('ZREMRANGEBYSCORE', key, '-inf', integer(now - 1)) end
  return {1}
end
enter(standby)
-- Redis announces a change only to a key that was read.
redis.call('EXISTS', args.wake_key)
return {0}
