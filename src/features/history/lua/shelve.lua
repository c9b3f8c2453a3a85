-- Puts a segment in the place of an inbox's entries before the number `up_to`. Returns whether to pack more.
local args = arguments [[ HISTORY, lane, up_to: number, ids, body, label ]]
local store = require 'history/store'

local lane, state = args.lane, store.state
if state.room == 0 then return 0 end

local label = string.format('%d %s', redis.call('HINCRBY', KEY.HISTORY, 'segments', 1), args.label)
local number, body, ids = store.parse(label)
redis.call('MSET', KEY.HISTORY_SEGMENT_PREFIX .. number, args.body, KEY.HISTORY_IDS_PREFIX .. number, args.ids)
redis.call('RPUSH', KEY.HISTORY_SHELF_PREFIX .. lane, label)
redis.call('HDEL', KEY.HISTORY, 'claimed:' .. lane)
state[lane] = state[lane] + body + ids
if args.up_to > state['taken:' .. lane] then store.take(lane, args.up_to - state['taken:' .. lane]) end
store.save()
return store.is_due(lane) and 1 or 0
