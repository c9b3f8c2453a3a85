-- A batch's keys, and how long they last. A script reads each batch once, and ends with `save_batches`.
local BATCH_INDEX, DEAD_BATCH_INDEX = 'oxide:v1:batches:open', 'oxide:v1:batches:dead'
local BATCH_EXPIRIES, OVERDUE_BATCHES = 'oxide:v1:batches:expiries', 'oxide:v1:batches:overdue'
local BATCH_KEY_ENDINGS = {'', ':unrun', ':failed', ':steps', ':callbacks', ':invalid'}
local DAY = 86400
local OPEN_SECONDS, DEAD_SECONDS = 30 * DAY, 180 * DAY

local function batch_key(bid, ending)
  return 'oxide:v1:batch:' .. bid .. (ending or '')
end

local batch_time
local function batch_now()
  if not batch_time then
    local time = redis.call('TIME')
    batch_time = time[1] + time[2] / 1e6
  end
  return batch_time
end

local function exact_now()
  return string.format('%.6f', batch_now())
end

local function whole(number)
  return string.format('%d', math.ceil(number))
end

local read_batches = {}

-- False if it has expired, or was deleted.
local function find_batch(bid)
  if bid and read_batches[bid] == nil then
    local created_at, parent, expires_at, unfilled, success_at, finish_at, members = unpack(redis.call(
      'HMGET', batch_key(bid), 'created_at', 'parent', 'expires_at', 'unfilled', 'success_at', 'finish_at', 'members'))
    read_batches[bid] = created_at and {
      bid = bid, key = batch_key(bid), parent = parent, expires_at = tonumber(expires_at) or 0,
      unfilled = unfilled, success_at = success_at, finish_at = finish_at, members = tonumber(members) or 0,
    }
  end
  return bid and read_batches[bid]
end

-- An empty set does not exist in Redis, so one that was evicted would look like work that is done. The hash therefore
-- keeps how many members the sets have in all. Returns `change`.
local function count_members(batch, change)
  batch.members, batch.members_changed = batch.members + change, batch.members_changed or change ~= 0
  return change
end

local function has_lost_members(batch)
  local members = redis.call('SCARD', batch_key(batch.bid, ':unrun'))
  for _, ending in ipairs({':failed', ':steps', ':callbacks'}) do
    members = members + redis.call('ZCARD', batch_key(batch.bid, ending))
  end
  return members < batch.members
end

-- Until it succeeds, a parent lasts as long as any open child. The extra day spares most calls the walk.
local function keep_batch_until(batch, at)
  while batch and batch.expires_at < at do
    batch.expires_at, batch.expiry_changed = at + DAY, true
    batch = find_batch(batch.parent)
  end
end

-- Under a `volatile-*` policy, Redis evicts the keys that have a TTL. So a batch gets one only when nothing is left to
-- happen. Until then its time is kept in an index, for `expire.lua`.
local function save_expiry(batch)
  local at, is_over = whole(batch.expires_at), batch.success_at and redis.call('EXISTS', batch_key(batch.bid, ':callbacks')) == 0
  if is_over then
    for _, ending in ipairs(BATCH_KEY_ENDINGS) do redis.call('EXPIREAT', batch_key(batch.bid, ending), at) end
    redis.call('ZREM', BATCH_EXPIRIES, batch.bid)
  elseif redis.call('PERSIST', batch.key) == 1 or batch.expiry_changed then
    for i = 2, #BATCH_KEY_ENDINGS do redis.call('PERSIST', batch_key(batch.bid, BATCH_KEY_ENDINGS[i])) end
    redis.call('PERSIST', BATCH_INDEX)
    redis.call('ZADD', BATCH_EXPIRIES, at, batch.bid)
  end
  if batch.expiry_changed then redis.call('ZREM', OVERDUE_BATCHES, batch.bid) end
end

local function save_batches()
  for _, batch in pairs(read_batches) do
    if batch and batch.members_changed then redis.call('HSET', batch.key, 'members', batch.members) end
    if batch and batch.expiry_changed then redis.call('HSET', batch.key, 'expires_at', whole(batch.expires_at)) end
    if batch and (batch.expiry_changed or batch.has_new_keys) then save_expiry(batch) end
  end
end
