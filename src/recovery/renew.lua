-- Renews a lease and lists the lapsed ones.
-- Returns nil if the lease is gone, else {now, {owner, deadline}...}.
local leases, processes, pulse = KEYS[1], KEYS[2], KEYS[3]
local owner, lease, load = ARGV[1], tonumber(ARGV[2]), ARGV[3]

if not redis.call('ZSCORE', leases, owner) then return false end
local now = now_ms()
redis.call('ZADD', leases, now + lease, owner)
redis.call('HSET', processes, owner, load)

-- When nobody was heard for a while, Redis itself may have been away. Everyone gets time to come back.
local heard, grace = unpack(redis.call('HMGET', pulse, 'heard', 'grace'))
grace = tonumber(grace) or 0
if now - (tonumber(heard) or 0) > lease / 3 then grace = math.max(grace, now + math.floor(lease * 2 / 3)) end
redis.call('HSET', pulse, 'heard', now, 'grace', grace)

local lapsed = {}
if now >= grace then
  local found = redis.call('ZRANGE', leases, '-inf', '(' .. now, 'BYSCORE', 'LIMIT', 0, 100, 'WITHSCORES')
  for i = 1, #found, 2 do lapsed[#lapsed + 1] = {found[i], tonumber(found[i + 1])} end
end
return {now, lapsed}
