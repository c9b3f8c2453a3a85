-- Takes the lease and opens a new epoch, which fences off any fetch still on its way.
-- Returns whether the lease was still there, and the working set's fields.
local leases, working = KEYS[1], KEYS[2]
local owner, lease, epoch = ARGV[1], tonumber(ARGV[2]), ARGV[3]

if tonumber(redis.call('HGET', working, 'epoch') or 0) > tonumber(epoch) then
  return redis.error_reply('ERR a later epoch is open')
end
local added = redis.call('ZADD', leases, now_ms() + lease, owner)
redis.call('HSET', working, 'epoch', epoch)
return {1 - added, redis.call('HKEYS', working)}
