-- One script's worth of removing the keys that `expire_with_last_slot` has listed, once their last slot has lapsed.
-- Returns whether to call again.
local AT_ONCE = 250

local due = redis.call('ZRANGEBYSCORE', LAPSING, '-inf', integer(now()), 'LIMIT', 0, AT_ONCE)
for _, key in ipairs(due) do
  redis.call('ZREM', LAPSING, key)
  -- It may have got later slots. If they have all lapsed, this deletes it.
  expire_with_last_slot(key)
end
return #due == AT_ONCE and 1 or 0
