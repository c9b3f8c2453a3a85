-- Records that the job ARGV[1] is cancelled. An id lasts ARGV[2] seconds, and the record keeps the newest ARGV[3].
local record, id, life, most = 'oxide:v1:cancelled', ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])

local time = redis.call('TIME')
local now = time[1] * 1e6 + time[2]
-- A worker asks only for what is newer than the last that it has read, so the scores must rise even if the clock falls.
local newest = tonumber(redis.call('ZRANGE', record, -1, -1, 'WITHSCORES')[2]) or 0
redis.call('ZADD', record, string.format('%d', math.max(now, newest + 1)), id)
redis.call('ZREMRANGEBYSCORE', record, '-inf', string.format('%d', now - life * 1e6))
redis.call('ZREMRANGEBYRANK', record, 0, -most - 1)
-- Version 0.2.0 gave it a TTL, under which it could be evicted.
redis.call('PERSIST', record)
