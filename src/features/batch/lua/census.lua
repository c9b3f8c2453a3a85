-- Returns how many batches are open, the seconds since the oldest was made, and how many have succeeded and failed.
local age = false
for _ = 1, 100 do
  local bid, created_at = unpack(redis.call('ZRANGE', BATCH_INDEX, 0, 0, 'WITHSCORES'))
  if not bid then break end
  if redis.call('EXISTS', batch_key(bid)) == 1 then
    age = tostring(math.max(batch_now() - created_at, 0))
    break
  end
  redis.call('ZREM', BATCH_INDEX, bid)
end
return {redis.call('ZCARD', BATCH_INDEX), age, redis.call('HMGET', BATCH_TOTALS, 'succeeded', 'failed')}
