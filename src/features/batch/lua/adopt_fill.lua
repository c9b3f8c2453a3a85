-- Does one script's worth of a fill whose process has gone silent. One that was not sealed is abandoned.
-- Returns whether to call again.
local args = arguments [[ BATCH_FILLS ]]
local batches = require 'batch/batches'
local clock = require 'store/clock'
local fill = require 'batch/fill'
local progress = require 'batch/progress'
local pushes = require 'push/pushes'

local now = clock.seconds() * 1000

-- A deadline that was written while Redis's clock ran ahead.
local latest, deadline = unpack(redis.call('ZRANGE', KEY.BATCH_FILLS, -1, -1, 'WITHSCORES'))
local lease = latest and (tonumber(redis.call('HGET', fill.key(latest), 'lease')) or 0)
if latest and tonumber(deadline) > now + lease + 1 then redis.call('ZADD', KEY.BATCH_FILLS, batches.whole(now + lease), latest) end

local id = redis.call('ZRANGEBYSCORE', KEY.BATCH_FILLS, '-inf', batches.whole(now), 'LIMIT', 0, 1)[1]
if not id then return 0 end
if redis.call('HSETNX', fill.key(id), 'sealed', 1) == 1 then redis.call('HSET', fill.key(id), 'abandoned', 1) end
local _, refusal = fill.continue(id, pushes.writer())
-- It must not stand in the way of other fills.
if refusal then redis.call('ZADD', KEY.BATCH_FILLS, batches.whole(now + lease + 1), id) end
progress.finish()
return refusal and redis.error_reply(refusal) or 1
