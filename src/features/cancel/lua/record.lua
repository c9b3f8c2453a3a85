-- Records that a job is cancelled. Its id lasts so many seconds, and the record keeps the newest `most`.
local args = arguments [[ CANCELLED, id, life: number, most: number ]]

local record, now = KEY.CANCELLED, require('store/clock').microseconds()
-- A worker asks only for what is newer than the last that it has read, so the scores must rise even if the clock falls.
local newest = tonumber(redis.call('ZRANGE', record, -1, -1, 'WITHSCORES')[2]) or 0
redis.call('ZADD', record, string.format('%d', math.max(now, newest + 1)), args.id)
redis.call('ZREMRANGEBYSCORE', record, '-inf', string.format('%d', now - args.life * 1e6))
redis.call('ZREMRANGEBYRANK', record, 0, -args.most - 1)
-- Version 0.2.0 gave it a TTL, under which it could be evicted.
redis.call('PERSIST', record)
