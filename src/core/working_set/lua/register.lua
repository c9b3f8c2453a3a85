-- Takes the lease and opens a new epoch. A script that was sent before a reconnect may still be on its way;
-- it names the old epoch, and so does nothing.
-- Returns whether the lease was still there, the epoch in which the working set was created, when a peer last
-- recovered this process, and the working set's fields.
local args = arguments [[ @only_declared_keys, LEASES, RECOVERED, working: key, owner, lease: number, epoch ]]

local working, owner, epoch = args.working, args.owner, args.epoch
local previous = redis.call('HGET', working, 'epoch')
if tonumber(previous or 0) > tonumber(epoch) then return redis.error_reply('ERR a later epoch is open') end
local added = redis.call('ZADD', KEY.LEASES, string.format('%d', require('store/clock').ms() + args.lease), owner)
redis.call('HSET', working, 'epoch', epoch)
redis.call('HSETNX', working, 'created', epoch)
return {1 - added, redis.call('HGET', working, 'created'), redis.call('ZSCORE', KEY.RECOVERED, owner), redis.call('HKEYS', working)}
