-- Renews a lease and lists the lapsed ones.
-- Returns nil if the lease is gone, else {now, {{owner, deadline}...}, the queues that have wait lists,
-- whether any batch is being filled or any removed job is undecided}.
local leases, processes, pulse, waiting_queues, batch_fills, undecided = unpack(KEYS)
local owner, lease, load = ARGV[1], tonumber(ARGV[2]), ARGV[3]

local function integer(number)
  return string.format('%d', math.floor(number))
end

if not redis.call('ZSCORE', leases, owner) then return false end
local now = now_ms()
redis.call('ZADD', leases, integer(now + lease), owner)
redis.call('HSET', processes, owner, load)

-- A deadline that was written while Redis's clock ran ahead would hold up recovery for as long as the clock was wrong.
-- So no lease may end later than its own length from now, and no grace later than the longest lease allows.
local longest_lease = lease
for _, other in ipairs(redis.call('ZREVRANGEBYSCORE', leases, '+inf', '(' .. integer(now + lease), 'LIMIT', 0, 10)) do
  local report = redis.call('HGET', processes, other)
  local its_lease = report and tonumber(cjson.decode(report).lease) or 24 * 3600 * 1000
  redis.call('ZADD', leases, 'LT', integer(now + its_lease), other)
  longest_lease = math.max(longest_lease, its_lease)
end

-- When nobody was heard for a while, Redis itself may have been away. Everyone gets a grace in which to come back.
local heard, grace = unpack(redis.call('HMGET', pulse, 'heard', 'grace'))
grace = math.min(tonumber(grace) or 0, now + longest_lease * 2 / 3)
if now - (tonumber(heard) or 0) > lease / 3 then grace = math.max(grace, now + lease * 2 / 3) end
redis.call('HSET', pulse, 'heard', integer(now), 'grace', integer(grace))

local lapsed = {}
if now >= grace then
  local found = redis.call('ZRANGEBYSCORE', leases, '-inf', '(' .. integer(now), 'WITHSCORES', 'LIMIT', 0, 100)
  for i = 1, #found, 2 do lapsed[#lapsed + 1] = {found[i], tonumber(found[i + 1])} end
end
if redis.call('EXISTS', waiting_queues, batch_fills, undecided) == 0 then return {now, lapsed, {}, 0} end
return {now, lapsed, redis.call('SMEMBERS', waiting_queues), now >= grace and redis.call('EXISTS', batch_fills, undecided) or 0}
