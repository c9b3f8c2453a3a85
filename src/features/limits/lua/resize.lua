-- Stores a limit's new size, and has a fetch look at these semaphores now. A rate's others are due within a minute.
local args = arguments [[ @refused_when_full, queue, limit, size, semaphores: [text] ]]
local clock = require 'store/clock'
local integer = require('store/values').integer

local state, field = KEY.WAIT_STATE_PREFIX .. args.queue, 'size:' .. args.limit
if (redis.call('HGET', state, field) or args.size) == args.size then return end
redis.call('HSET', state, field, args.size)
for _, id in ipairs(args.semaphores) do redis.call('ZADD', KEY.DUE_PREFIX .. args.queue, 'LT', integer(clock.ms()), id) end
