-- Takes the lease and opens a new epoch. A script that was sent before a reconnect may still be on its way;
-- it names the old epoch, and so does nothing.
-- Returns whether the lease was still there, the epoch in which the working set was created, when a peer last
-- recovered this process, and the working set's fields.
local leases, working, recovered = KEYS[1], KEYS[2], KEYS[3]
local owner, lease, epoch = ARGV[1], tonumber(ARGV[2]), ARGV[3]

local previous = redis.call('HGET', working, 'epoch')
if tonumber(previous or 0) > tonumber(epoch) then return redis.error_reply('ERR a later epoch is open') end
local added = redis.call('ZADD', leases, string.format('%d', now_ms() + lease), owner)
redis.call('HSET', working, 'epoch', epoch)
redis.call('HSETNX', working, 'created', epoch)
return {1 - added, redis.call('HGET', working, 'created'), redis.call('ZSCORE', recovered, owner), redis.call('HKEYS', working)}
