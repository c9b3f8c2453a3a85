-- Takes one of a concurrent limiter's slots under the name `token`. Returns 0, or else the milliseconds until one lapses.
local key = KEYS[1]
local size, lock_timeout, slot = tonumber(ARGV[2]), tonumber(ARGV[3]), ARGV[5] .. ':1'

-- The call may be a repeat, after a lost reply.
if redis.call('ZSCORE', key, slot) then return 0 end
local excess = count_slots(key) - size
-- Another caller may have a longer `lock_timeout`.
if excess >= 0 then return math.max(math.ceil(lapse_of(key, excess, math.huge) - now()), 1) end

redis.call('ZADD', key, integer(now() + lock_timeout + 1), slot)
expire_with_last_slot(key)
return 0
