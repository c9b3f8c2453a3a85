-- Puts a segment in the place of an inbox's `count` entries before the number `up_to`. Returns whether to pack more.
local args = arguments [[ HISTORY, lane, up_to: number, count: number, cost: number, ids, body, label ]]
local store = require 'history/store'

local lane, state = args.lane, store.state
if state.room == 0 then return 0 end

local label = string.format('%d %s', redis.call('HINCRBY', KEY.HISTORY, 'segments', 1), args.label)
local number, body, ids = store.parse(label)
redis.call('MSET', KEY.HISTORY_SEGMENT_PREFIX .. number, args.body, KEY.HISTORY_IDS_PREFIX .. number, args.ids)
redis.call('RPUSH', KEY.HISTORY_SHELF_PREFIX .. lane, label)
redis.call('HDEL', KEY.HISTORY, 'claimed:' .. lane)
state[lane] = state[lane] + body + ids
local left = args.up_to - state['taken:' .. lane]
if left == args.count then
  store.take_unread(lane, left, args.cost)
elseif left > 0 then
  store.take(lane, left)
end
store.save()
return store.is_due(lane) and 1 or 0
