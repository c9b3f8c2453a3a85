-- Opens the history, or keeps it open, and returns its room: `limit` bytes, or fewer if Redis has less to `spare`.
-- Returns nil, and does nothing, if it needs the filter.
local args = arguments [[ HISTORY, HISTORY_FILTER, limit: number, spare?: number, filter? ]]
local clock = require 'store/clock'
local store = require 'history/store'

local SMALL_KEYS = 2048

if args.filter then redis.call('SET', KEY.HISTORY_FILTER, args.filter) end
local filter_bytes = redis.call('STRLEN', KEY.HISTORY_FILTER)
if filter_bytes == 0 then return false end

store.state.fixed = filter_bytes + SMALL_KEYS
store.state.room = math.max(math.min(args.limit, store.bytes() + (args.spare or args.limit)), 0)
store.save()
redis.call('HSET', KEY.HISTORY, 'reviewed', string.format('%d', clock.ms()))
return store.state.room
