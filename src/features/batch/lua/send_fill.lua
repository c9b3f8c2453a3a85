-- A request of the process that fills. Returns whether there is more to do now, and {jid, the jid of the lock's owner}
-- for each duplicate that was dropped.
local args = arguments [[
  @refused_when_full, id, root, reopens?: flag, caller?, lease: number,
  starts?: flag, seals?: flag, abandons?: flag, only_renews?: flag,
  -- Given by a fill that a database has committed: the seconds for which it may be sent again.
  life?: number,
  -- How many parts have been sent, and a part to stage, if there is one.
  parts: number, openings?, members?, writes?: [{kind, target, value}]
]]
local batches = require 'batch/batches'
local clock = require 'store/clock'
local fill = require 'batch/fill'
local progress = require 'batch/progress'
local pushes = require 'push/pushes'

local id, key = args.id, fill.key(args.id)
local STAGED_SECONDS = 600

local function is_within(bid, ancestor)
  local batch = batches.find(bid)
  while batch and batch.bid ~= ancestor do batch = batches.find(batch.parent) end
  return batch and true
end

local function start_fill()
  local root, by_member = batches.find(args.root), args.reopens and is_within(args.caller, args.root)
  -- The jobs of a committed fill must run, whatever has become of their batch.
  if args.life then redis.call('HSET', key, 'life', args.life) end
  if args.reopens and not root and not args.life then return 'NOSUCHBATCH' end
  -- A dead job that is retried by hand may still add to a batch that has finished.
  if root and not args.life and (root.success_at or ((root.finish_at or root.cancelled) and not by_member)) then return 'IMMUTABLE' end
  redis.call('HSET', key, 'root', args.root, 'lease', args.lease)
  if by_member then redis.call('HSET', key, 'by_member', 1) end
  -- From here on a worker sees it through, if its process does not, so it needs no TTL and must not be evicted.
  redis.call('PERSIST', key)
  redis.call('ZADD', KEY.BATCH_FILLS, 0, id)
  redis.call('PERSIST', KEY.BATCH_FILLS)
end

local staged, started, abandoned = unpack(redis.call('HMGET', key, 'staged', 'root', 'abandoned'))
staged = tonumber(staged) or 0
local is_new_part = args.openings and args.parts == staged + 1
if (abandoned and not args.abandons) or (args.parts > staged and not is_new_part and not args.abandons) then
  return redis.error_reply('FILLLOST batch')
end

local refusal = is_new_part and pushes.refusal(args.writes)
if refusal then return redis.error_reply(refusal) end
if is_new_part then
  redis.call('HSET', key, 'part:' .. staged + 1, fill.pack(args), 'staged', staged + 1)
  if not started then redis.call('EXPIRE', key, args.life or STAGED_SECONDS) end
end
if args.starts and not started then
  refusal = start_fill()
  started = not refusal
end
if not started then
  if refusal or args.abandons then redis.call('UNLINK', key) end
  return refusal and redis.error_reply(refusal .. ' batch') or {0, {}}
end

-- A fill whose seal got through is whole, even if its process never heard so.
if (args.seals or args.abandons) and redis.call('HSETNX', key, 'sealed', 1) == 1 and args.abandons then
  redis.call('HSET', key, 'abandoned', 1)
end
redis.call('ZADD', KEY.BATCH_FILLS, 'XX', batches.whole(clock.seconds() * 1000 + args.lease), id)
if args.only_renews then return {0, {}} end
local writer = pushes.writer()
local has_more, refusal_of_part = fill.continue(id, writer)
progress.finish()
return refusal_of_part and redis.error_reply(refusal_of_part) or {has_more and 1 or 0, writer.duplicates}
