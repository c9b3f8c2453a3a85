-- A fill is one `jobs` block on its way into Redis, with those inside it. It comes in parts, so that no script is long.
-- They are staged until the fill starts, and then applied in turn. Each batch that it opens gets a step, which keeps
-- back every event until the fill is sealed and all parts are applied. If its process dies, a worker does the rest.
local batches = require 'batch/batches'
local clock = require 'store/clock'
local events = require 'batch/events'
local progress = require 'batch/progress'
local pushes = require 'push/pushes'

local fill = {}
local BATCHES_CLOSED_AT_ONCE = 50
-- What is left of a fill tells a repeated request, after a lost reply, that it has been carried out.
local ENDED_FILL_SECONDS = 300

function fill.key(id, ending)
  return KEY.FILL_PREFIX .. id .. (ending or '')
end

-- An open batch that was evicted, or that version 0.2.0 let expire, leaves its entry behind.
local function trim_index()
  for _, bid in ipairs(redis.call('ZRANDMEMBER', KEY.OPEN_BATCHES, 2)) do
    if redis.call('EXISTS', batches.key(bid)) == 0 then redis.call('ZREM', KEY.OPEN_BATCHES, bid) end
  end
end

local function create_batch(opening)
  local bid, batch = opening.bid, batches.create(opening.bid, opening.fields)
  local parent = batches.find(batch.parent)
  if parent then
    batches.count_members(parent, redis.call('ZADD', batches.key(parent.bid, KEY.STEPS_ENDING), batches.UNRUN, bid))
    redis.call('HINCRBY', parent.key, 'children', 1)
    parent.has_new_keys = true
    if parent.cancelled then require('batch/cancelling').mark(batch) end
  end
  for event, callbacks in pairs(opening.callbacks) do redis.call('HSET', batch.key, 'on:' .. event, cjson.encode(callbacks)) end
  return batch
end

local function open_batch(id, opening)
  local batch = batches.find(opening.bid) or (opening.fields and create_batch(opening))
  if not batch then return end
  batches.count_members(batch, redis.call('ZADD', batches.key(batch.bid, KEY.STEPS_ENDING), batches.UNRUN, 'fill:' .. id))
  redis.call('RPUSH', fill.key(id, KEY.OPENED_ENDING), batch.bid)
  batch.has_new_keys = true
  progress.note_change(batch)
end

local function add_jobs(bid, due, jids, dropped)
  local batch, kept = batches.find(bid), {}
  for _, jid in ipairs(jids) do
    if not dropped[jid] then kept[#kept + 1] = jid end
  end
  if not batch or #kept == 0 then return end
  redis.call('HINCRBY', batch.key, 'total', batches.count_members(batch, redis.call('SADD', batches.key(bid, KEY.UNRUN_ENDING), unpack(kept))))
  batch.has_new_keys = true
  progress.note_change(batch)
  batches.keep_until(batch, math.max(due, clock.seconds()) + batches.OPEN_SECONDS)
end

-- A part is the batches that it opens and its jobs' jids by batch, both as JSON, and their push. It is stored as one
-- flat list, which any version may have to read: those two, the count of writes, and three values for each write.
function fill.pack(part)
  local flat = {part.openings, part.members, tostring(#part.writes)}
  for i, write in ipairs(part.writes) do flat[3 * i + 1], flat[3 * i + 2], flat[3 * i + 3] = write.kind, write.target, write.value end
  return cmsgpack.pack(flat)
end

local function read_part(key, number)
  local flat, writes = cmsgpack.unpack(redis.call('HGET', key, 'part:' .. number)), {}
  for i = 1, flat[3] do writes[i] = {kind = flat[3 * i + 1], target = flat[3 * i + 2], value = flat[3 * i + 3]} end
  return {openings = flat[1], members = flat[2], writes = writes}
end

-- What is added to a cancelled batch counts as cancelled, and is never written.
local function end_jobs(writes)
  local ending = require 'ending/ending'
  for _, write in ipairs(writes) do
    if write.kind == 'queue' or write.kind == KEY.SCHEDULE then ending.end_job(write.value) end
  end
  ending.finish()
end

-- Returns Redis's error if a key refuses it.
local function apply_part(id, part, writer, is_cancelled)
  local refusal = not is_cancelled and pushes.apply(writer, part.writes)
  if refusal then return refusal end
  local openings, dropped = cjson.decode(part.openings), {}
  if #openings > 0 then trim_index() end
  for _, opening in ipairs(openings) do open_batch(id, opening) end
  for _, duplicate in ipairs(writer.duplicates) do dropped[duplicate[1]] = true end
  for _, members in ipairs(cjson.decode(part.members)) do add_jobs(members[1], members[2], members[3], dropped) end
  if is_cancelled then end_jobs(part.writes) end
end

-- A job that fills its own batch, or an ancestor, will run again and fill it anew. Otherwise nobody will.
local function close_batch(id, batch, how)
  local is_root, state = batch.bid == how.root, batches.SUCCEEDED
  if how.abandoned and not (is_root and how.by_member) then
    redis.call('HSET', batch.key, 'unfilled', 1)
    batch.unfilled = true
    if is_root then
      state = batches.DEAD
      progress.note_death(batch)
    else
      events.fire_death(batch)
    end
  end
  progress.set_step(batch, 'fill:' .. id, state)
  progress.note_change(batch)
end

-- Does one script's worth of a fill that has started. Returns whether there is more to do now, and Redis's error if any.
function fill.continue(id, writer)
  local key = fill.key(id)
  local staged, applied, sealed, abandoned, root, by_member =
    unpack(redis.call('HMGET', key, 'staged', 'applied', 'sealed', 'abandoned', 'root', 'by_member'))
  staged, applied = tonumber(staged) or 0, tonumber(applied) or 0
  if applied < staged then
    applied = applied + 1
    local refusal = apply_part(id, read_part(key, applied), writer, (batches.find(root) or {}).cancelled)
    if refusal then return true, refusal end
    redis.call('HSET', key, 'applied', applied)
    redis.call('HDEL', key, 'part:' .. applied)
  end
  if applied < staged or not sealed then return applied < staged end

  for _, bid in ipairs(redis.call('RPOP', fill.key(id, KEY.OPENED_ENDING), BATCHES_CLOSED_AT_ONCE) or {}) do
    if batches.find(bid) then close_batch(id, batches.find(bid), {abandoned = abandoned, root = root, by_member = by_member}) end
  end
  if redis.call('EXISTS', fill.key(id, KEY.OPENED_ENDING)) == 1 then return true end
  if redis.call('ZREM', KEY.BATCH_FILLS, id) == 1 then redis.call('EXPIRE', key, redis.call('HGET', key, 'life') or ENDED_FILL_SECONDS) end
  return false
end

return fill
