-- A request of the process that fills. ARGV[1] is JSON, and the rest is a part to stage, if there is one.
-- Returns whether there is more to do now, and {jid, the holder's jid} for each duplicate that was dropped.
local request = cjson.decode(table.remove(ARGV, 1))
local id, key = request.id, fill_key(request.id)
local STAGED_SECONDS = 600

local function is_within(bid, ancestor)
  local batch = find_batch(bid)
  while batch and batch.bid ~= ancestor do batch = find_batch(batch.parent) end
  return batch and true
end

local function start_fill()
  local root, by_member = find_batch(request.root), request.reopens and is_within(request.caller, request.root)
  if request.reopens and not root then return 'NOSUCHBATCH' end
  -- A dead job that is retried by hand may still add to a batch that has finished.
  if root and (root.success_at or (root.finish_at and not by_member)) then return 'IMMUTABLE' end
  redis.call('HSET', key, 'root', request.root, 'lease', request.lease)
  if by_member then redis.call('HSET', key, 'by_member', 1) end
  -- From here on a worker sees it through, if its process does not, so it needs no TTL and must not be evicted.
  redis.call('PERSIST', key)
  redis.call('ZADD', FILLS, 0, id)
  redis.call('PERSIST', FILLS)
end

local staged, started, abandoned = unpack(redis.call('HMGET', key, 'staged', 'root', 'abandoned'))
staged = tonumber(staged) or 0
local is_new_part = #ARGV > 0 and request.parts == staged + 1
if (abandoned and not request.abandons) or (request.parts > staged and not is_new_part and not request.abandons) then
  return redis.error_reply('FILLLOST batch')
end

local refusal = is_new_part and refusal_of_push(3)
if refusal then return redis.error_reply(refusal) end
if is_new_part then
  redis.call('HSET', key, 'part:' .. staged + 1, cmsgpack.pack(ARGV), 'staged', staged + 1)
  if not started then redis.call('EXPIRE', key, STAGED_SECONDS) end
end
if request.starts and not started then
  refusal = start_fill()
  started = not refusal
end
if not started then
  if refusal or request.abandons then redis.call('UNLINK', key) end
  return refusal and redis.error_reply(refusal .. ' batch') or {0, {}}
end

-- A fill whose seal got through is whole, even if its process never heard so.
if (request.seals or request.abandons) and redis.call('HSETNX', key, 'sealed', 1) == 1 and request.abandons then
  redis.call('HSET', key, 'abandoned', 1)
end
redis.call('ZADD', FILLS, 'XX', whole(batch_now() * 1000 + request.lease), id)
if request.only_renews then return {0, {}} end
local has_more
has_more, refusal = continue_fill(id)
finish_batches()
return refusal and redis.error_reply(refusal) or {has_more and 1 or 0, duplicates}
