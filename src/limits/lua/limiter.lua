-- Takes `used` of a limiter's slots under the name `token`. Returns 0, or else the milliseconds until there may be room.
-- The kinds of limiter differ only in when a slot lapses.
local key = KEYS[1]
local kind, size, span, used, token = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4]), ARGV[5]

-- The call may be a repeat, after a lost reply.
if redis.call('ZSCORE', key, token .. ':1') then return 0 end
local missing = count_slots(key) + used - size
-- Another caller of a concurrent limiter may have a longer `lock_timeout`.
local longest = kind == 'concurrent' and math.huge or span + 1
if missing > 0 then return math.max(math.ceil(lapse_of(key, missing - 1, longest) - now()), 1) end

local lapse = now() + span + 1
if kind == 'bucket' then lapse = now() - now() % span + span end
if kind == 'leaky' then lapse = lapse_of(key, -1, longest) or now() end
for slot = 1, used do
  if kind == 'leaky' then lapse = lapse + span / size end
  redis.call('ZADD', key, string.format('%.3f', lapse), token .. ':' .. slot)
end
expire_with_last_slot(key)
return 0
