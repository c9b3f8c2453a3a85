-- A batch's events, each of which queues its callbacks once.
local batches = require 'batch/batches'
local clock = require 'store/clock'

local events = {}
local MOST_CALLBACKS, MOST_DESCRIBED = 100, 10000
local filled_queues = {}

-- The queues that have got a callback.
function events.filled_queues()
  return filled_queues
end

-- A callback is a job as Sidekiq's client made it: {jid, queue, payload, whether its times are in milliseconds}.
local function queue_callback(batch, callback)
  local jid, queue, payload, in_milliseconds = unpack(callback)
  local stamp = in_milliseconds and batches.whole(clock.seconds() * 1000) or batches.exact_now()
  local stamped = payload:sub(1, -2) .. ',"enqueued_at":' .. stamp .. '}'
  if type(redis.pcall('LPUSH', KEY.QUEUE_PREFIX .. queue, stamped)) == 'table' then
    -- The scheduler keeps trying a queue that refuses a job, and says why.
    redis.pcall('ZADD', KEY.SCHEDULE, batches.exact_now(), payload)
  else
    redis.pcall('SADD', KEY.QUEUES, queue)
    filled_queues[#filled_queues + 1] = queue
  end
  batches.count_members(batch, redis.call('ZADD', batches.key(batch.bid, KEY.CALLBACKS_ENDING), batches.UNRUN, jid))
  batch.has_new_keys = true
end

local function callbacks_of(batch, event)
  return cjson.decode(redis.call('HGET', batch.key, 'on:' .. event) or '[]')
end

-- False if the event has fired before.
function events.fire(batch, event)
  local field = event .. '_at'
  if batch[field] or redis.call('HSETNX', batch.key, field, batches.exact_now()) == 0 then return false end
  batch[field] = true
  for _, callback in ipairs(callbacks_of(batch, event)) do queue_callback(batch, callback) end
  return true
end

-- One that comes after its event is queued at once. False if the event has no room for it.
function events.add_callback(batch, event, callback)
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

function events.fire_death(batch)
  if batch.success_at or batch.cancelled or not events.fire(batch, 'death') then return end
  batches.keep_until(batch, clock.seconds() + batches.DEAD_SECONDS)
  redis.call('ZREMRANGEBYSCORE', KEY.DEAD_BATCHES, '-inf', batches.whole(clock.seconds() - batches.DEAD_SECONDS))
  redis.call('ZADD', KEY.DEAD_BATCHES, batches.exact_now(), batch.bid)
  redis.call('PERSIST', KEY.DEAD_BATCHES)
end

function events.fire_success(batch)
  if events.fire(batch, 'success') then redis.call('ZREM', KEY.DEAD_BATCHES, batch.bid) end
end

-- So that a search for its description or a tag still finds it.
local function list_if_described(batch)
  local description, tags = unpack(redis.call('HMGET', batch.key, 'description', 'tags'))
  if not description and tags == '[]' then return end
  redis.call('ZADD', KEY.DESCRIBED_BATCHES, batches.exact_now(), batch.bid)
  redis.call('ZREMRANGEBYRANK', KEY.DESCRIBED_BATCHES, 0, -MOST_DESCRIBED - 1)
  redis.call('EXPIRE', KEY.DESCRIBED_BATCHES, batches.DEAD_SECONDS)
end

function events.fire_finish(batch)
  if not events.fire(batch, 'finish') then return end
  redis.call('ZREM', KEY.OPEN_BATCHES, batch.bid)
  list_if_described(batch)
  redis.call('HINCRBY', KEY.BATCH_TOTALS, batch.success_at and 'succeeded' or 'failed', 1)
  redis.call('EXPIRE', KEY.BATCH_TOTALS, batches.OPEN_SECONDS)
end

return events
