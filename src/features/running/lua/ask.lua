-- Opens a request to every worker. Returns those whose lease has not lapsed, or nil if too many requests are open.
local requests, leases = KEYS[1], KEYS[2]
local request, life, most_open = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])

local now = now_ms()
local workers = redis.call('ZRANGEBYSCORE', leases, string.format('%d', now), '+inf')
if #workers == 0 then return workers end

redis.call('ZREMRANGEBYSCORE', requests, '-inf', string.format('%d', now))
if redis.call('ZCARD', requests) >= most_open then return false end
redis.call('ZADD', requests, string.format('%d', now + life), request)
redis.call('PEXPIRE', requests, life)
return workers
