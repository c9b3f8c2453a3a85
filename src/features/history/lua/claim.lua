-- Gives the caller the oldest entries of an inbox to pack, after the number that follows them and their cost. Returns nil
-- if there are too few, or another worker has them. A claim only saves work: a record that is packed twice is read once.
local args = arguments [[ HISTORY, lane ]]
local clock = require 'store/clock'
local store = require 'history/store'

local CLAIM_MS, field = 2000, 'claimed:' .. args.lane
if not store.is_due(args.lane) then return false end
if math.abs(clock.ms() - (tonumber(redis.call('HGET', KEY.HISTORY, field)) or 0)) < CLAIM_MS then return false end

local up_to, entries = store.read(args.lane, 0)
if #entries == 0 then
  store.take(args.lane, 1)
  store.save()
  return false
end
redis.call('HSET', KEY.HISTORY, field, string.format('%d', clock.ms()))
local cost = 0
for i = 1, #entries do cost = cost + store.cost(entries[i]) end
return {up_to, cost, entries}
