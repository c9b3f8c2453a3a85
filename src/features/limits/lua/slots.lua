-- A semaphore's taken slots are a sorted set, each scored by when it lapses.
local clock = require 'store/clock'
local integer = require('store/values').integer

local slots = {}

-- The score of a slot that no time frees.
slots.NEVER = 1e15

-- A limit can have a million slots, which lapse together. A script tidies only so many, and later ones do the rest.
local slots_to_tidy = 2500

function slots.count(key)
  local count, lapsed = redis.call('ZCARD', key), redis.call('ZCOUNT', key, '-inf', integer(clock.ms()))
  local dropped = math.min(lapsed, slots_to_tidy)
  if dropped > 0 then slots_to_tidy = slots_to_tidy - redis.call('ZREMRANGEBYRANK', key, 0, dropped - 1) end
  return count - lapsed
end

-- When the slot of this rank lapses, or nil if it never does. No slot is taken for longer than `longest`, so one that
-- lapses later was written while Redis's clock ran ahead.
function slots.lapse_of(key, rank, longest)
  local lapse = tonumber(redis.call('ZRANGE', key, rank, rank, 'WITHSCORES')[2])
  if not lapse or lapse >= slots.NEVER then return end
  local latest = clock.ms() + longest
  if lapse <= latest then return lapse end
  for _, slot in ipairs(redis.call('ZRANGEBYSCORE', key, '(' .. integer(latest), '(' .. integer(slots.NEVER), 'LIMIT', 0, slots_to_tidy)) do
    redis.call('ZADD', key, integer(latest), slot)
    slots_to_tidy = slots_to_tidy - 1
  end
  return latest
end

-- Under a `volatile-*` policy, Redis evicts first the idle keys that have a TTL, such as that of a long rate. So one
-- that must last over a minute is listed in `lapsing` instead, for `lapsed_slots.lua`.
function slots.expire_with_last_slot(key)
  local last = tonumber(redis.call('ZRANGE', key, -1, -1, 'WITHSCORES')[2])
  if not last or last >= slots.NEVER then return end
  local at = integer(math.floor(last) + 1)
  if last <= clock.ms() + 60000 then return redis.call('PEXPIREAT', key, at) end
  redis.call('PERSIST', key)
  redis.call('ZADD', KEY.LAPSING, at, key)
end

return slots
