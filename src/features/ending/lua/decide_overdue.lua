-- Ends the undecided jobs of processes that have died. Returns whether to call again.
local args = arguments [[ UNDECIDED ]]
local clock = require 'store/clock'
local ending = require 'ending/ending'
local integer = require('store/values').integer

local MOST = 20
local overdue = redis.call('ZRANGEBYSCORE', KEY.UNDECIDED, '-inf', integer(math.ceil(clock.seconds())), 'LIMIT', 0, MOST)
for _, payload in ipairs(overdue) do ending.decide(payload) end
ending.finish()
return #overdue == MOST and 1 or 0
