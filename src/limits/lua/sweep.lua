-- Ends the holds whose jobs have left their working set without them. Version 0.1 knows nothing of holds, so its
-- recovery does that. It checks the caller's own, and those of a few other owners, if they have no lease.
local leases, owner = KEYS[1], ARGV[1]
local MOST_ENDED = 500

local ended = 0
local function sweep(holder)
  ended_owners[holder] = holder ~= owner or nil
  for _, field in ipairs(redis.call('HKEYS', holds_key(holder))) do
    if ended < MOST_ENDED and redis.call('HEXISTS', PREFIX .. 'working:' .. holder, field) == 0 then
      end_hold(holder, field, 0, true)
      ended = ended + 1
    end
  end
end

sweep(owner)
for _, holder in ipairs(redis.call('SRANDMEMBER', HOLDERS, 10)) do
  if not redis.call('ZSCORE', leases, holder) then sweep(holder) end
end
save_holds(owner)
return redis.call('SMEMBERS', WAITING_QUEUES)
