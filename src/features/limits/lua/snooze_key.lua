-- Gives a semaphore no room for so many ms. Of two such times, the later counts.
local args = arguments [[ SNOOZED, semaphore, ms: number ]]
local clock = require 'store/clock'
local integer = require('store/values').integer

local over = redis.call('ZCOUNT', KEY.SNOOZED, '-inf', integer(clock.ms()))
if over > 0 then redis.call('ZREMRANGEBYRANK', KEY.SNOOZED, 0, math.min(over, 1000) - 1) end
redis.call('ZADD', KEY.SNOOZED, 'GT', integer(clock.ms() + args.ms), args.semaphore)
if redis.call('PTTL', KEY.SNOOZED) < args.ms then redis.call('PEXPIRE', KEY.SNOOZED, integer(args.ms)) end
