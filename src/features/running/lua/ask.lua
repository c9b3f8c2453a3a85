-- Opens a request to every worker. Returns those whose lease has not lapsed, or nil if too many requests are open.
local args = arguments [[ REQUESTS, LEASES, request, life: number, most_open: number ]]
local clock = require 'store/clock'

local now = clock.ms()
local workers = redis.call('ZRANGEBYSCORE', KEY.LEASES, string.format('%d', now), '+inf')
if #workers == 0 then return workers end

redis.call('ZREMRANGEBYSCORE', KEY.REQUESTS, '-inf', string.format('%d', now))
if redis.call('ZCARD', KEY.REQUESTS) >= args.most_open then return false end
redis.call('ZADD', KEY.REQUESTS, string.format('%d', now + args.life), args.request)
redis.call('PEXPIRE', KEY.REQUESTS, args.life)
return workers
