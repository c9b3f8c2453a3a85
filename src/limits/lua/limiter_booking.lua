-- Books a time for a job that a limiter has refused: no sooner than ARGV[1] ms from now, and ARGV[2] ms after the last
-- booking, so that the refused jobs do not all come back at once. Returns the milliseconds until then.
-- The key's own life is the time until the next free booking, so nothing is left behind.
local wait = math.max(tonumber(ARGV[1]), redis.call('PTTL', KEYS[1]))
redis.call('SET', KEYS[1], 1, 'PX', string.format('%d', wait + tonumber(ARGV[2])))
return wait
