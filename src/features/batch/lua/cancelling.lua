-- A cancelled batch has a step that is dead from the start, so it can finish but never succeed. Workers drop the jobs
-- of the batches that are listed, and sweep.lua removes those that wait.
--
-- A tree is marked in several scripts. A list keeps what is left, each as a bid and a cursor among its steps, so that a
-- worker can go on if the process that cancels dies.
local batches = require 'batch/batches'
local clock = require 'store/clock'
local progress = require 'batch/progress'

local cancelling = {}
local STEP, BATCHES_AT_ONCE = 'cancelled:', 30

function cancelling.mark(batch)
  progress.note_change(batch)
  if batch.success_at or batch.cancelled then return end
  redis.call('HSET', batch.key, 'cancelled_at', batches.exact_now(), 'unfilled', 1)
  batch.cancelled, batch.unfilled, batch.has_new_keys = true, true, true
  batches.count_members(batch, redis.call('ZADD', batches.key(batch.bid, KEY.STEPS_ENDING), batches.DEAD, STEP))
  -- A worker asks only for what is newer than the last that it has read, so the scores must rise even if the clock falls.
  local newest = tonumber(redis.call('ZRANGE', KEY.CANCELLED_BATCHES, -1, -1, 'WITHSCORES')[2]) or 0
  redis.call('ZADD', KEY.CANCELLED_BATCHES, batches.whole(math.max(clock.microseconds(), newest + 1)), batch.bid)
end

function cancelling.begin(batch)
  redis.call('LPUSH', KEY.BATCHES_TO_CANCEL, batch.bid .. ' 0')
  progress.note_death(batches.find(batch.parent))
end

-- Returns whether there is more to do.
function cancelling.continue()
  for _ = 1, BATCHES_AT_ONCE do
    local bid, cursor = (redis.call('LPOP', KEY.BATCHES_TO_CANCEL) or ''):match('^(.*) (%d+)$')
    if not bid then return false end
    if batches.find(bid) then
      cancelling.mark(batches.find(bid))
      local next_cursor, steps = unpack(redis.call('ZSCAN', batches.key(bid, KEY.STEPS_ENDING), cursor, 'COUNT', 50))
      local left = {next_cursor ~= '0' and bid .. ' ' .. next_cursor or nil}
      for i = 1, #steps, 2 do left[#left + 1] = not steps[i]:find(':') and steps[i] .. ' 0' or nil end
      if #left > 0 then redis.call('LPUSH', KEY.BATCHES_TO_CANCEL, unpack(left)) end
    end
  end
  return true
end

return cancelling
