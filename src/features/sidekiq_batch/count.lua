-- Lets the sidekiq-batch gem count each job once. `lib/sidekiq/oxide/plugins/sidekiq_batch.rb` says how.
-- Returns 1 if the job was counted before or, for the step 'has_not_failed', if that is so.
local args = arguments [[ @only_declared_keys, @refused_when_full, batch: key, jids: key, failed: key, jid, step ]]

local batch, jid, field = args.batch, args.jid, 'oxide:' .. args.jid
-- A batch that has succeeded is deleted, and no step may bring its keys back.
if redis.call('EXISTS', batch) == 0 then return end
if args.step == 'has_not_failed' then return redis.call('SISMEMBER', args.failed, jid) == 0 end

local state = redis.call('HGET', batch, field)
if args.step == 'end' then
  if state then redis.call('HSET', batch, field, 'counted') end
elseif state == 'counted' or (state and redis.call('SISMEMBER', args.jids, jid) == 0) then
  return 1
elseif args.step == 'begin' then
  redis.call('HSET', batch, field, 'counting')
  redis.call('SADD', args.jids, jid)
end
