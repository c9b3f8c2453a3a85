-- One change that the app makes to a batch: ARGV is its name and its values. Returns 1, or 0 for a change that was refused.
local action = table.remove(ARGV, 1)

if action == 'progress' then
  -- The jobs are gone already, so a full Redis must not refuse this. It allows any write after one that could free memory.
  redis.call('DEL', 'oxide:v1:never-set')
  for i = 1, #ARGV, 3 do note_progress(unpack(ARGV, i, i + 2)) end
  finish_batches()
  return 1
end

local batch = find_batch(table.remove(ARGV, 1))
if not batch then return redis.error_reply('NOSUCHBATCH batch') end

if action == 'set' then
  redis.call('HSET', batch.key, unpack(ARGV))
elseif action == 'on' then
  if not add_callback(batch, unpack(cjson.decode(ARGV[1]))) then return 0 end
  changed_batches[batch] = true
elseif action == 'invalidate' then
  redis.call('SADD', batch_key(batch.bid, ':invalid'), unpack(ARGV))
  batch.has_new_keys = true
elseif action == 'delete' and batch.success_at and batch.parent and redis.call('EXISTS', batch_key(batch.bid, ':callbacks')) == 1 then
  -- A callback is tidying up. The parent still has to wait for it, so the batch is hidden now and goes when it ends.
  redis.call('HSET', batch.key, 'deleted', 1, 'linger', 0)
elseif action == 'delete' then
  local has_callbacks = redis.call('EXISTS', batch_key(batch.bid, ':callbacks')) == 1
  remove_batch(batch.bid)
  if has_callbacks then
    -- Those that are queued must be able to tell this from a batch that Redis has lost.
    redis.call('HSET', batch.key, 'deleted', 1)
    redis.call('EXPIREAT', batch.key, whole(batch.expires_at))
  end
  local parent = find_batch(batch.parent)
  if parent and set_step(parent, batch.bid, DEAD) then note_death(parent) end
end
finish_batches()
return 1
