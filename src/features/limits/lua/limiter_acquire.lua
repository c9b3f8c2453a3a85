-- Takes one of a concurrent limiter's slots under the name `token`. Returns 0, or else the milliseconds until one lapses.
local args = arguments [[ slots: key, size: number, lock_timeout: number, token ]]
local clock = require 'store/clock'
local slots = require 'limits/slots'
local integer = require('store/values').integer

local key, slot = args.slots, args.token .. ':1'

-- The call may be a repeat, after a lost reply.
if redis.call('ZSCORE', key, slot) then return 0 end
local excess = slots.count(key) - args.size
-- Another caller may have a longer `lock_timeout`.
if excess >= 0 then return math.max(math.ceil(slots.lapse_of(key, excess, math.huge) - clock.ms()), 1) end

redis.call('ZADD', key, integer(clock.ms() + args.lock_timeout + 1), slot)
slots.expire_with_last_slot(key)
return 0
