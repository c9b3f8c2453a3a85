-- Does one script's worth of a fill whose process has gone silent. One that was not sealed is abandoned.
-- Returns whether to call again.
local now = batch_now() * 1000

-- A deadline that was written while Redis's clock ran ahead.
local latest, deadline = unpack(redis.call('ZRANGE', FILLS, -1, -1, 'WITHSCORES'))
local lease = latest and (tonumber(redis.call('HGET', fill_key(latest), 'lease')) or 0)
if latest and tonumber(deadline) > now + lease + 1 then redis.call('ZADD', FILLS, whole(now + lease), latest) end

local id = redis.call('ZRANGEBYSCORE', FILLS, '-inf', whole(now), 'LIMIT', 0, 1)[1]
if not id then return 0 end
if redis.call('HSETNX', fill_key(id), 'sealed', 1) == 1 then redis.call('HSET', fill_key(id), 'abandoned', 1) end
local _, refusal = continue_fill(id)
-- It must not stand in the way of other fills.
if refusal then redis.call('ZADD', FILLS, whole(now + lease + 1), id) end
finish_batches()
return refusal and redis.error_reply(refusal) or 1
