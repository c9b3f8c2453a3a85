-- A batch's events, each of which queues its callbacks once.
local BATCH_TOTALS = 'oxide:v1:batches:totals'
local MOST_CALLBACKS = 100

-- The states of a job, a callback or a step. They only rise, but for a child that is given more to do.
local UNRUN, RETRYING, DEAD, SUCCEEDED = 0, 1, 2, 3

-- Redis does not announce a connection's own pushes to it, so the caller is told of these.
local callback_queues = {}

-- A callback is a job as Sidekiq's client made it: {jid, queue, payload, whether its times are in milliseconds}.
local function queue_callback(batch, callback)
  local jid, queue, payload, in_milliseconds = unpack(callback)
  local stamp = in_milliseconds and whole(batch_now() * 1000) or exact_now()
  local stamped = payload:sub(1, -2) .. ',"enqueued_at":' .. stamp .. '}'
  if type(redis.pcall('LPUSH', 'queue:' .. queue, stamped)) == 'table' then
    -- The scheduler keeps trying a queue that refuses a job, and says why.
    redis.pcall('ZADD', 'schedule', exact_now(), payload)
  else
    redis.pcall('SADD', 'queues', queue)
    callback_queues[#callback_queues + 1] = queue
  end
  count_members(batch, redis.call('ZADD', batch_key(batch.bid, ':callbacks'), UNRUN, jid))
  batch.has_new_keys = true
end

local function callbacks_of(batch, event)
  return cjson.decode(redis.call('HGET', batch.key, 'on:' .. event) or '[]')
end

-- False if the event has fired before.
local function fire(batch, event)
  local field = event .. '_at'
  if batch[field] or redis.call('HSETNX', batch.key, field, exact_now()) == 0 then return false end
  batch[field] = true
  for _, callback in ipairs(callbacks_of(batch, event)) do queue_callback(batch, callback) end
  return true
end

-- One that comes after its event is queued at once. False if the event has no room for it.
local function add_callback(batch, event, callback)
  local callbacks = callbacks_of(batch, event)
  for _, other in ipairs(callbacks) do
    -- The request is a repeat, after a lost reply.
    if other[1] == callback[1] then return true end
  end
  if #callbacks >= MOST_CALLBACKS then return false end
  callbacks[#callbacks + 1] = callback
  redis.call('HSET', batch.key, 'on:' .. event, cjson.encode(callbacks))
  if redis.call('HEXISTS', batch.key, event .. '_at') == 1 then queue_callback(batch, callback) end
  return true
end

local function fire_death(batch)
  if batch.success_at or not fire(batch, 'death') then return end
  keep_batch_until(batch, batch_now() + DEAD_SECONDS)
  redis.call('ZREMRANGEBYSCORE', DEAD_BATCH_INDEX, '-inf', whole(batch_now() - DEAD_SECONDS))
  redis.call('ZADD', DEAD_BATCH_INDEX, exact_now(), batch.bid)
  redis.call('PERSIST', DEAD_BATCH_INDEX)
end

local function fire_success(batch)
  if fire(batch, 'success') then redis.call('ZREM', DEAD_BATCH_INDEX, batch.bid) end
end

local function fire_finish(batch)
  if not fire(batch, 'finish') then return end
  redis.call('ZREM', BATCH_INDEX, batch.bid)
  redis.call('HINCRBY', BATCH_TOTALS, batch.success_at and 'succeeded' or 'failed', 1)
  redis.call('EXPIRE', BATCH_TOTALS, OPEN_SECONDS)
end
