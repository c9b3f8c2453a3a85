-- Opens the history, or keeps it open, and returns its room: `limit` bytes, or fewer if Redis has less to `spare`.
-- Returns nil, and does nothing, if it needs the filter.
local args = arguments [[ HISTORY, HISTORY_FILTER, limit: number, spare?: number, filter? ]]
local clock = require 'store/clock'
local store = require 'history/store'

local SMALL_KEYS = 2048

-- Several apps may share a Redis, so what any worker has filtered stays filtered.
local function with_earlier_words(json)
  local filter, earlier, has = cjson.decode(json), redis.call('GET', KEY.HISTORY_FILTER), {}
  for _, word in ipairs(filter.words) do has[word] = true end
  for _, word in ipairs(earlier and cjson.decode(earlier).words or {}) do
    if not has[word] then filter.words[#filter.words + 1] = word end
  end
  return cjson.encode(filter)
end

if args.filter then redis.call('SET', KEY.HISTORY_FILTER, with_earlier_words(args.filter)) end
local filter_bytes = redis.call('STRLEN', KEY.HISTORY_FILTER)
if filter_bytes == 0 then return false end

store.state.fixed = filter_bytes + SMALL_KEYS
store.state.room = math.max(math.min(args.limit, store.bytes() + (args.spare or args.limit)), 0)
store.save()
redis.call('HSET', KEY.HISTORY, 'reviewed', string.format('%d', clock.ms()))
return store.state.room
