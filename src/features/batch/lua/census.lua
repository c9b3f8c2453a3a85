-- Returns how many batches are open, the seconds since the oldest was made, and how many have succeeded and failed.
local args = arguments [[ OPEN_BATCHES, BATCH_TOTALS ]]
local batches = require 'batch/batches'
local clock = require 'store/clock'

local age = false
for _ = 1, 100 do
  local bid, created_at = unpack(redis.call('ZRANGE', KEY.OPEN_BATCHES, 0, 0, 'WITHSCORES'))
  if not bid then break end
  if redis.call('EXISTS', batches.key(bid)) == 1 then
    age = tostring(math.max(clock.seconds() - created_at, 0))
    break
  end
  redis.call('ZREM', KEY.OPEN_BATCHES, bid)
end
return {redis.call('ZCARD', KEY.OPEN_BATCHES), age, redis.call('HMGET', KEY.BATCH_TOTALS, 'succeeded', 'failed')}
