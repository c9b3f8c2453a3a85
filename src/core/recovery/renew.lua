-- Renews a lease of so many ms, and lists the lapsed ones. Returns nil if the lease is gone. Otherwise it returns the
-- time, {owner, deadline} for each lapsed lease, the members of the set `waiting_queues`, and whether any of
-- `signs_of_work` exists.
local args = arguments [[
  @only_declared_keys, LEASES, PROCESSES, PULSE, owner, lease: number, report, waiting_queues: key, signs_of_work: [key]
]]
local integer = require('store/values').integer

local owner, lease = args.owner, args.lease
if not redis.call('ZSCORE', KEY.LEASES, owner) then return false end
local now = require('store/clock').ms()
redis.call('ZADD', KEY.LEASES, integer(now + lease), owner)
redis.call('HSET', KEY.PROCESSES, owner, args.report)

-- A deadline that was written while Redis's clock ran ahead would delay recovery for as long as the clock was wrong.
-- So no lease may end later than its own length from now, and no grace later than the longest lease allows.
local longest_lease = lease
for _, other in ipairs(redis.call('ZREVRANGEBYSCORE', KEY.LEASES, '+inf', '(' .. integer(now + lease), 'LIMIT', 0, 10)) do
  local report = redis.call('HGET', KEY.PROCESSES, other)
  local its_lease = report and tonumber(cjson.decode(report).lease) or 24 * 3600 * 1000
  redis.call('ZADD', KEY.LEASES, 'LT', integer(now + its_lease), other)
  longest_lease = math.max(longest_lease, its_lease)
end

-- When nobody was heard for a while, Redis itself may have been away. Everyone gets a grace in which to come back.
local heard, grace = unpack(redis.call('HMGET', KEY.PULSE, 'heard', 'grace'))
grace = math.min(tonumber(grace) or 0, now + longest_lease * 2 / 3)
if now - (tonumber(heard) or 0) > lease / 3 then grace = math.max(grace, now + lease * 2 / 3) end
redis.call('HSET', KEY.PULSE, 'heard', integer(now), 'grace', integer(grace))

local lapsed = {}
if now >= grace then
  local found = redis.call('ZRANGEBYSCORE', KEY.LEASES, '-inf', '(' .. integer(now), 'WITHSCORES', 'LIMIT', 0, 100)
  for i = 1, #found, 2 do lapsed[#lapsed + 1] = {found[i], tonumber(found[i + 1])} end
end
if redis.call('EXISTS', args.waiting_queues, unpack(args.signs_of_work)) == 0 then return {now, lapsed, {}, 0} end
local has_work = now >= grace and redis.call('EXISTS', unpack(args.signs_of_work)) or 0
return {now, lapsed, redis.call('SMEMBERS', args.waiting_queues), has_work}
