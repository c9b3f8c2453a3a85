-- One script's worth of removing the batches whose time is up. Returns whether to call again, and the bids of those
-- that went unfinished.
--
-- Nothing here can tell whether an unfinished batch's jobs are gone or only wait, as in a paused queue or after a
-- `reschedule`. So it becomes overdue and stays, and goes only to make room for others that are.
local MOST_OVERDUE, AT_ONCE = 1000, 50

-- Version 0.2.0 extends a batch without telling the indexes.
local function was_extended(batch)
  return batch and batch.expires_at > batch_now() and redis.call('ZADD', BATCH_EXPIRIES, whole(batch.expires_at), batch.bid)
end

local due = redis.call('ZRANGEBYSCORE', BATCH_EXPIRIES, '-inf', exact_now(), 'LIMIT', 0, AT_ONCE)
for _, bid in ipairs(due) do
  local batch = find_batch(bid)
  if not batch or (batch.finish_at and batch.expires_at <= batch_now() and lowest_state(batch, ':callbacks') >= DEAD) then
    remove_batch(bid)
  elseif not was_extended(batch) then
    redis.call('ZADD', OVERDUE_BATCHES, whole(batch.expires_at), bid)
    redis.call('ZREM', BATCH_EXPIRIES, bid)
  end
end

local excess, dropped = redis.call('ZCARD', OVERDUE_BATCHES) - MOST_OVERDUE, {}
for _ = 1, math.min(excess, AT_ONCE) do
  local bid = redis.call('ZPOPMIN', OVERDUE_BATCHES)[1]
  if not was_extended(find_batch(bid)) then
    dropped[#dropped + 1] = find_batch(bid) and bid or nil
    remove_batch(bid)
  end
end
return {(#due == AT_ONCE or excess > AT_ONCE) and 1 or 0, dropped}
