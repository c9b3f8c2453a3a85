-- Takes the lease and opens a new epoch. A script that was sent before a reconnect may still be on its way;
-- it names the old epoch, and so does nothing.
-- Returns whether the lease was still there, whether the working set was, and the working set's fields.
local leases, working = KEYS[1], KEYS[2]
local owner, lease, epoch = ARGV[1], tonumber(ARGV[2]), ARGV[3]

local previous = redis.call('HGET', working, 'epoch')
if tonumber(previous or 0) > tonumber(epoch) then return redis.error_reply('ERR a later epoch is open') end
local added = redis.call('ZADD', leases, string.format('%d', now_ms() + lease), owner)
redis.call('HSET', working, 'epoch', epoch)
return {1 - added, previous and 1 or 0, redis.call('HKEYS', working)}
