-- Chooses the clock that the caller's cron goes by, so that the fleet has one. Either the host's or Redis's may be
-- wrong, so it takes a second witness to overrule the host's. All times are in milliseconds.
-- Returns how far the host is ahead of Redis, and what it must add to its own time.
local args = arguments [[ now: number, owner, tolerance: number ]]
local clock = require 'store/clock'

local now, owner, tolerance = args.now, args.owner, args.tolerance
-- A clock that Redis confirms outlasts a restart. One that it does not soon makes way.
local CONFIRMED_LIFE, UNCONFIRMED_LIFE = 30000, 5000

local redis_now = clock.ms()
local skew = now - redis_now
if math.abs(skew) <= tolerance then
  redis.call('SET', KEY.CRON_CLOCK, '0 ', 'PX', CONFIRMED_LIFE)
  return {skew, 0}
end

local last_tick = 1000 * (tonumber(redis.call('ZRANGE', KEY.CRON_FILES, -1, -1, 'WITHSCORES')[2]) or 0)
local host_went_back = skew < 0 and last_tick - now > tolerance and math.abs(redis_now - last_tick) < last_tick - now
if host_went_back then return {skew, -skew} end

-- A longer life than any that is given means that Redis's own clock has gone back.
local held = redis.call('PTTL', KEY.CRON_CLOCK) <= CONFIRMED_LIFE and redis.call('GET', KEY.CRON_CLOCK) or ''
local held_skew, holder = held:match('^(%-?%d+) (.*)$')
if holder and holder ~= owner and math.abs(tonumber(held_skew) - skew) > tolerance then
  return {skew, tonumber(held_skew) - skew}
end
redis.call('SET', KEY.CRON_CLOCK, string.format('%d %s', skew, owner), 'PX', UNCONFIRMED_LIFE)
return {skew, 0}
