-- The counts of a batch together with all below it. A batch keeps under `below` the sum of its children's, and under
-- `told` what it has last added to its parent's. So each change costs one step for each ancestor, and one that a script
-- of version 0.2.0 has made is caught up with at the next.
--
-- The counts are those of `Batch::Progress::COUNTS`, with spaces between them.
local batches = require 'batch/batches'

local tally = {}
local TOTAL, UNRUN, RETRYING, DEAD, CANCELLED, RETRYING_CALLBACKS, DEAD_CALLBACKS = 1, 2, 3, 4, 5, 6, 7

local function parse(text)
  local counts, position = {0, 0, 0, 0, 0, 0, 0}, 0
  for count in (text or ''):gmatch('%S+') do
    position = position + 1
    counts[position] = tonumber(count)
  end
  return counts
end

local function text_of(counts)
  return string.format('%d %d %d %d %d %d %d', unpack(counts))
end

-- Its counts, and what its parent knows of them.
local function read(batch)
  local total, cancelled, below, told = unpack(redis.call('HMGET', batch.key, 'total', 'cancelled', 'below', 'told'))
  local counts = parse(below)
  local function add(position, count) counts[position] = counts[position] + (count or 0) end
  add(TOTAL, total)
  add(CANCELLED, cancelled)
  add(UNRUN, redis.call('SCARD', batches.key(batch.bid, KEY.UNRUN_ENDING)))
  local failed, callbacks = batches.key(batch.bid, KEY.FAILED_ENDING), batches.key(batch.bid, KEY.CALLBACKS_ENDING)
  if redis.call('EXISTS', failed, callbacks) > 0 then
    add(RETRYING, redis.call('ZCOUNT', failed, batches.RETRYING, batches.RETRYING))
    add(DEAD, redis.call('ZCOUNT', failed, batches.DEAD, batches.DEAD))
    add(RETRYING_CALLBACKS, redis.call('ZCOUNT', callbacks, batches.RETRYING, batches.RETRYING))
    add(DEAD_CALLBACKS, redis.call('ZCOUNT', callbacks, batches.DEAD, batches.DEAD))
  end
  -- Nobody will hear how the rest of a deleted batch ends.
  if batch.is_deleted then
    counts = {counts[TOTAL], 0, 0, counts[UNRUN] + counts[RETRYING] + counts[DEAD], counts[CANCELLED], 0, 0}
  end
  return counts, told
end

-- Passes the changes of batches of one depth to their parents. Returns those.
local function tell_parents(level)
  local sums = {}
  for batch in pairs(level) do
    local parent = batches.find(batch.parent)
    local counts, told = read(batch)
    if parent and text_of(counts) ~= told then
      local sum = sums[parent] or parse(redis.call('HGET', parent.key, 'below'))
      for position, count in ipairs(parse(told)) do sum[position] = sum[position] + counts[position] - count end
      sums[parent] = sum
      redis.call('HSET', batch.key, 'told', text_of(counts))
    end
  end
  for parent, sum in pairs(sums) do redis.call('HSET', parent.key, 'below', text_of(sum)) end
  return sums
end

-- The batches have changed. They are in order of their `depth`, the deepest first.
function tally.pass_up(changed)
  local level, next_changed = {}, 1
  for depth = changed[1].depth, 1, -1 do
    while changed[next_changed] and changed[next_changed].depth == depth do
      level[changed[next_changed]], next_changed = true, next_changed + 1
    end
    level = tell_parents(level)
  end
end

-- For a batch that is about to be removed.
function tally.close(batch)
  batch.is_deleted, batch.depth = true, tonumber(redis.call('HGET', batch.key, 'depth')) or 0
  tally.pass_up({batch})
end

return tally
