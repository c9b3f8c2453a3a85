-- One change that the app makes to a batch. Returns 1, or 0 for a callback that was refused.
local args = arguments [[
  @refused_when_full, bid,
  -- One of these. `callback` is JSON: an event, and a callback as events.lua has it.
  fields?: [{name, value}], callback?, invalid_jids?: [text], deletes?: flag
]]
local batches = require 'batch/batches'
local events = require 'batch/events'
local progress = require 'batch/progress'

local batch = batches.find(args.bid)
if not batch then return redis.error_reply('NOSUCHBATCH batch') end

for _, field in ipairs(args.fields) do redis.call('HSET', batch.key, field.name, field.value) end
if args.callback then
  if not events.add_callback(batch, unpack(cjson.decode(args.callback))) then return 0 end
  progress.note_change(batch)
elseif #args.invalid_jids > 0 then
  redis.call('SADD', batches.key(batch.bid, KEY.INVALID_ENDING), unpack(args.invalid_jids))
  batch.has_new_keys = true
elseif args.deletes and batch.success_at and batch.parent and redis.call('EXISTS', batches.key(batch.bid, KEY.CALLBACKS_ENDING)) == 1 then
  -- A callback is tidying up. The parent still has to wait for it, so the batch is hidden now and goes when it ends.
  redis.call('HSET', batch.key, 'deleted', 1, 'linger', 0)
elseif args.deletes then
  local has_callbacks = redis.call('EXISTS', batches.key(batch.bid, KEY.CALLBACKS_ENDING)) == 1
  require('batch/tally').close(batch)
  batches.remove(batch.bid)
  if has_callbacks then
    -- Those that are queued must be able to tell this from a batch that Redis has lost.
    redis.call('HSET', batch.key, 'deleted', 1)
    redis.call('EXPIREAT', batch.key, batches.whole(batch.expires_at))
  end
  local parent = batches.find(batch.parent)
  if parent and progress.set_step(parent, batch.bid, batches.DEAD) then progress.note_death(parent) end
end
progress.finish()
return 1
