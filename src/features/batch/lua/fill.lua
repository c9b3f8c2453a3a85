-- A fill is one `jobs` block on its way into Redis, with those inside it. It comes in parts, so that no script is long.
-- They are staged until the fill starts, and then applied in turn. Each batch that it opens gets a step, which holds
-- back every event until the fill is sealed and all parts are applied. If its process dies, a worker does the rest.
local FILLS = 'oxide:v1:batch-fills'
local BATCHES_CLOSED_AT_ONCE = 50
-- What is left of a fill tells a repeated request, after a lost reply, that it has been carried out.
local ENDED_FILL_SECONDS = 300

local function fill_key(id, ending)
  return 'oxide:v1:batch-fill:' .. id .. (ending or '')
end

-- An open batch that was evicted, or that version 0.2.0 let expire, leaves its entry behind.
local function trim_index()
  for _, bid in ipairs(redis.call('ZRANDMEMBER', BATCH_INDEX, 2)) do
    if redis.call('EXISTS', batch_key(bid)) == 0 then redis.call('ZREM', BATCH_INDEX, bid) end
  end
end

local function create_batch(opening)
  local bid = opening.bid
  redis.call('HSET', batch_key(bid), 'created_at', exact_now(), unpack(opening.fields))
  redis.call('ZADD', BATCH_INDEX, exact_now(), bid)
  read_batches[bid] = nil
  local batch = find_batch(bid)
  local parent = find_batch(batch.parent)
  if parent then
    count_members(parent, redis.call('ZADD', batch_key(parent.bid, ':steps'), UNRUN, bid))
    redis.call('HINCRBY', parent.key, 'children', 1)
    parent.has_new_keys = true
  end
  for event, callbacks in pairs(opening.callbacks) do redis.call('HSET', batch.key, 'on:' .. event, cjson.encode(callbacks)) end
  return batch
end

local function open_batch(id, opening)
  local batch = find_batch(opening.bid) or (opening.fields and create_batch(opening))
  if not batch then return end
  count_members(batch, redis.call('ZADD', batch_key(batch.bid, ':steps'), UNRUN, 'fill:' .. id))
  redis.call('RPUSH', fill_key(id, ':opened'), batch.bid)
  batch.has_new_keys, changed_batches[batch] = true, true
end

local function add_jobs(bid, due, jids, dropped)
  local batch, kept = find_batch(bid), {}
  for _, jid in ipairs(jids) do
    if not dropped[jid] then kept[#kept + 1] = jid end
  end
  if not batch or #kept == 0 then return end
  redis.call('HINCRBY', batch.key, 'total', count_members(batch, redis.call('SADD', batch_key(bid, ':unrun'), unpack(kept))))
  batch.has_new_keys = true
  keep_batch_until(batch, math.max(due, batch_now()) + OPEN_SECONDS)
end

-- A part is the batches that it opens, its jobs' jids by batch, and their push. Returns Redis's error if a key refuses it.
local function apply_part(id, part)
  ARGV = part
  local refusal = refusal_of_push(3) or apply_push(3)
  if refusal then return refusal end
  local openings, dropped = cjson.decode(part[1]), {}
  if #openings > 0 then trim_index() end
  for _, opening in ipairs(openings) do open_batch(id, opening) end
  for _, duplicate in ipairs(duplicates) do dropped[duplicate[1]] = true end
  for _, members in ipairs(cjson.decode(part[2])) do add_jobs(members[1], members[2], members[3], dropped) end
end

-- A job that fills its own batch, or an ancestor, will run again and fill it anew. Otherwise nobody will.
local function close_batch(id, batch, fill)
  local is_root, state = batch.bid == fill.root, SUCCEEDED
  if fill.abandoned and not (is_root and fill.by_member) then
    redis.call('HSET', batch.key, 'unfilled', 1)
    batch.unfilled = true
    if is_root then
      state = DEAD
      note_death(batch)
    else
      fire_death(batch)
    end
  end
  set_step(batch, 'fill:' .. id, state)
  changed_batches[batch] = true
end

-- Does one script's worth of a fill that has started. Returns whether there is more to do now, and Redis's error if any.
local function continue_fill(id)
  local key = fill_key(id)
  local staged, applied, sealed, abandoned, root, by_member =
    unpack(redis.call('HMGET', key, 'staged', 'applied', 'sealed', 'abandoned', 'root', 'by_member'))
  staged, applied = tonumber(staged) or 0, tonumber(applied) or 0
  if applied < staged then
    applied = applied + 1
    local refusal = apply_part(id, cmsgpack.unpack(redis.call('HGET', key, 'part:' .. applied)))
    if refusal then return true, refusal end
    redis.call('HSET', key, 'applied', applied)
    redis.call('HDEL', key, 'part:' .. applied)
  end
  if applied < staged or not sealed then return applied < staged end

  for _, bid in ipairs(redis.call('RPOP', fill_key(id, ':opened'), BATCHES_CLOSED_AT_ONCE) or {}) do
    if find_batch(bid) then close_batch(id, find_batch(bid), {abandoned = abandoned, root = root, by_member = by_member}) end
  end
  if redis.call('EXISTS', fill_key(id, ':opened')) == 1 then return true end
  if redis.call('ZREM', FILLS, id) == 1 then redis.call('EXPIRE', key, ENDED_FILL_SECONDS) end
  return false
end
