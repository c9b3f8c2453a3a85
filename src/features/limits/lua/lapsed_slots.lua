-- One script's worth of removing the keys that `expire_with_last_slot` has listed, once their last slot has lapsed.
-- Returns whether to call again.
local args = arguments [[ LAPSING ]]
local clock = require 'store/clock'
local slots = require 'limits/slots'
local integer = require('store/values').integer

local AT_ONCE = 250

local due = redis.call('ZRANGEBYSCORE', KEY.LAPSING, '-inf', integer(clock.ms()), 'LIMIT', 0, AT_ONCE)
for _, key in ipairs(due) do
  redis.call('ZREM', KEY.LAPSING, key)
  -- It may have got later slots. If they have all lapsed, this deletes it.
  slots.expire_with_last_slot(key)
end
return #due == AT_ONCE and 1 or 0
