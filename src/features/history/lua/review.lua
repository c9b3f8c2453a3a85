-- Opens the history, or keeps it open, and returns its room: `limit` bytes, or fewer if Redis has less to `spare`.
-- Returns nil, and does nothing, if it needs the filter.
local args = arguments [[ HISTORY, HISTORY_FILTER, limit: number, spare?: number, filter? ]]
local clock = require 'store/clock'
local store = require 'history/store'

local SMALL_KEYS = 2048

-- Several apps may share a Redis, so what any worker has filtered stays filtered.
local function with_earlier_secrets(json)
  local filter, earlier = cjson.decode(json), cjson.decode(redis.call('GET', KEY.HISTORY_FILTER) or '{}')
  for _, field in ipairs({'words', 'secret_classes'}) do
    local list, has = filter[field], {}
    for _, item in ipairs(list) do has[item] = true end
    for _, item in ipairs(earlier[field] or {}) do
      if not has[item] then list[#list + 1] = item end
    end
  end
  return cjson.encode(filter)
end

if args.filter then redis.call('SET', KEY.HISTORY_FILTER, with_earlier_secrets(args.filter)) end
local filter_bytes = redis.call('STRLEN', KEY.HISTORY_FILTER)
if filter_bytes == 0 then return false end

store.state.fixed = filter_bytes + SMALL_KEYS
store.state.room = math.max(math.min(args.limit, store.bytes() + (args.spare or args.limit)), 0)
if store.state.room == 0 then store.miss() end
store.save()
redis.call('HSET', KEY.HISTORY, 'reviewed', string.format('%d', clock.ms()))
return store.state.room
