-- A batch's keys, and how long they last. A script reads each batch once, and ends with `save`.
local clock = require 'store/clock'

local batches = {}
local KEY_ENDINGS = {'', KEY.UNRUN_ENDING, KEY.FAILED_ENDING, KEY.STEPS_ENDING, KEY.CALLBACKS_ENDING, KEY.INVALID_ENDING}
local DAY = 86400
batches.OPEN_SECONDS = 30 * DAY
batches.DEAD_SECONDS = 180 * DAY
-- The states of a job, a callback or a step. They only rise, but for a child that is given more to do.
batches.UNRUN, batches.RETRYING, batches.DEAD, batches.SUCCEEDED = 0, 1, 2, 3

function batches.key(bid, ending)
  return KEY.BATCH_PREFIX .. bid .. (ending or '')
end

function batches.exact_now()
  return string.format('%.6f', clock.seconds())
end

function batches.whole(number)
  return string.format('%d', math.ceil(number))
end

local read_batches = {}

-- False if it has expired, or was deleted.
function batches.find(bid)
  if bid and read_batches[bid] == nil then
    local created_at, parent, expires_at, unfilled, success_at, finish_at, members, cancelled = unpack(redis.call(
      'HMGET', batches.key(bid), 'created_at', 'parent', 'expires_at', 'unfilled', 'success_at', 'finish_at', 'members', 'cancelled_at'))
    read_batches[bid] = created_at and {
      bid = bid, key = batches.key(bid), parent = parent, expires_at = tonumber(expires_at) or 0,
      unfilled = unfilled, success_at = success_at, finish_at = finish_at, members = tonumber(members) or 0, cancelled = cancelled,
    }
  end
  return bid and read_batches[bid]
end

function batches.create(bid, fields)
  redis.call('HSET', batches.key(bid), 'created_at', batches.exact_now(), unpack(fields))
  redis.call('ZADD', KEY.OPEN_BATCHES, batches.exact_now(), bid)
  read_batches[bid] = nil
  return batches.find(bid)
end

function batches.remove(bid)
  for _, ending in ipairs(KEY_ENDINGS) do redis.call('UNLINK', batches.key(bid, ending)) end
  for _, index in ipairs({KEY.OPEN_BATCHES, KEY.DEAD_BATCHES, KEY.BATCH_EXPIRIES, KEY.OVERDUE_BATCHES, KEY.CANCELLED_BATCHES,
    KEY.CALLBACK_FAILURES, KEY.DESCRIBED_BATCHES}) do
    redis.call('ZREM', index, bid)
  end
end

-- An empty set does not exist in Redis, so one that was evicted would look like work that is done. The hash therefore
-- keeps how many members the sets have in all. Returns `change`.
function batches.count_members(batch, change)
  batch.members, batch.members_changed = batch.members + change, batch.members_changed or change ~= 0
  return change
end

function batches.has_lost_members(batch)
  local members = redis.call('SCARD', batches.key(batch.bid, KEY.UNRUN_ENDING))
  for _, ending in ipairs({KEY.FAILED_ENDING, KEY.STEPS_ENDING, KEY.CALLBACKS_ENDING}) do
    members = members + redis.call('ZCARD', batches.key(batch.bid, ending))
  end
  return members < batch.members
end

-- Until it succeeds, a parent lasts as long as any open child. The extra day spares most calls the walk.
function batches.keep_until(batch, at)
  while batch and batch.expires_at < at do
    batch.expires_at, batch.expiry_changed = at + DAY, true
    batch = batches.find(batch.parent)
  end
end

-- Under a `volatile-*` policy, Redis evicts the keys that have a TTL. So a batch gets one only when nothing is left to
-- happen. Until then its time is kept in an index, for `expire.lua`.
local function save_expiry(batch)
  local at, is_over = batches.whole(batch.expires_at), batch.success_at and redis.call('EXISTS', batches.key(batch.bid, KEY.CALLBACKS_ENDING)) == 0
  if is_over then
    for _, ending in ipairs(KEY_ENDINGS) do redis.call('EXPIREAT', batches.key(batch.bid, ending), at) end
    redis.call('ZREM', KEY.BATCH_EXPIRIES, batch.bid)
  elseif redis.call('PERSIST', batch.key) == 1 or batch.expiry_changed then
    for i = 2, #KEY_ENDINGS do redis.call('PERSIST', batches.key(batch.bid, KEY_ENDINGS[i])) end
    redis.call('PERSIST', KEY.OPEN_BATCHES)
    redis.call('ZADD', KEY.BATCH_EXPIRIES, at, batch.bid)
  end
  if batch.expiry_changed then redis.call('ZREM', KEY.OVERDUE_BATCHES, batch.bid) end
end

function batches.save()
  for _, batch in pairs(read_batches) do
    if batch and batch.members_changed then redis.call('HSET', batch.key, 'members', batch.members) end
    if batch and batch.expiry_changed then redis.call('HSET', batch.key, 'expires_at', batches.whole(batch.expires_at)) end
    if batch and (batch.expiry_changed or batch.has_new_keys) then save_expiry(batch) end
  end
end

return batches
