-- One script's worth of removing the batches whose time is up. Returns whether to call again, and the bids of those
-- that went unfinished.
--
-- Nothing here can tell whether an unfinished batch's jobs are gone or only wait, as in a paused queue or after a
-- `reschedule`. So it becomes overdue and stays, and goes only to make room for others that are.
local args = arguments [[ BATCH_EXPIRIES, OVERDUE_BATCHES ]]
local batches = require 'batch/batches'
local clock = require 'store/clock'
local progress = require 'batch/progress'

local MOST_OVERDUE, AT_ONCE = 1000, 50

-- Version 0.2.0 extends a batch without telling the indexes.
local function was_extended(batch)
  return batch and batch.expires_at > clock.seconds() and redis.call('ZADD', KEY.BATCH_EXPIRIES, batches.whole(batch.expires_at), batch.bid)
end

local due = redis.call('ZRANGEBYSCORE', KEY.BATCH_EXPIRIES, '-inf', batches.exact_now(), 'LIMIT', 0, AT_ONCE)
for _, bid in ipairs(due) do
  local batch = batches.find(bid)
  local is_up = batch and batch.finish_at and batch.expires_at <= clock.seconds()
  if not batch or (is_up and progress.lowest_state(batch, KEY.CALLBACKS_ENDING) >= batches.DEAD) then
    batches.remove(bid)
  elseif not was_extended(batch) then
    redis.call('ZADD', KEY.OVERDUE_BATCHES, batches.whole(batch.expires_at), bid)
    redis.call('ZREM', KEY.BATCH_EXPIRIES, bid)
  end
end

local excess, dropped = redis.call('ZCARD', KEY.OVERDUE_BATCHES) - MOST_OVERDUE, {}
for _ = 1, math.min(excess, AT_ONCE) do
  local bid = redis.call('ZPOPMIN', KEY.OVERDUE_BATCHES)[1]
  if not was_extended(batches.find(bid)) then
    dropped[#dropped + 1] = batches.find(bid) and bid or nil
    batches.remove(bid)
  end
end
return {(#due == AT_ONCE or excess > AT_ONCE) and 1 or 0, dropped}
