-- Makes occurrences pending, each once. One that is not `in_time` only counts as seen.
-- Returns those that the caller saw first, as {position, last occurrence before it, whether it runs}; all pending runs;
-- the names of entries that a wrong clock had put in the future; how many entries Redis has, or 0 if it had lost the file;
-- the names of those that an operator has disabled; and the revision of the added entries.
local args = arguments [[
  now: number, file, file_life: number, due: [{name, timing, class, occurrence: number, in_time: flag, is_added: flag}]
]]
local entries = require 'cron/entries'

local now, MOST_PENDING = args.now, 100

local known = entries.mark_file_live(args.file, now) and 0 or redis.call('HLEN', KEY.CRON_ENTRIES)
local won, rewound, waiting = {}, {}, {}
for _, run in ipairs(redis.call('ZRANGE', KEY.CRON_PENDING, 0, -1)) do
  local name = run:match('^%d+:(.*)$') or ''
  waiting[name] = (waiting[name] or 0) + 1
end

local function make_pending(position, due)
  local name, timing, occurrence, own_file = due.name, due.timing, due.occurrence, due.is_added and entries.ADDED_FILE or args.file
  local entry = entries.load(name) or {last = occurrence - 1, file = ''}
  if entries.rewind(entry, occurrence - 1, now) then
    rewound[#rewound + 1] = name
    entries.save(name, entry)
  end
  -- A file's entry wins over an added one of the same name.
  local abandoned = now - entries.last_tick(entry.file) > args.file_life or (entry.file == entries.ADDED_FILE and own_file ~= entries.ADDED_FILE)
  -- While a later file is live, it alone fires an entry that it has retimed.
  if entry.last >= occurrence or (entry.timing ~= timing and not abandoned) then return end
  if redis.call('ZSCORE', KEY.CRON_DISABLED, name) then return end

  local runs = due.in_time and (waiting[name] or 0) < MOST_PENDING
  if not waiting[name] then entry.error = nil end
  won[#won + 1] = {position, math.floor(entry.timing == timing and entry.last or occurrence), runs and 1 or 0}
  if abandoned then entry.timing, entry.class, entry.file = timing, due.class, own_file end
  entry.last = occurrence
  if runs then
    entry.ran, waiting[name] = occurrence, (waiting[name] or 0) + 1
    redis.call('ZADD', KEY.CRON_PENDING, 0, string.format('%d:%s', occurrence, name))
  end
  entries.save(name, entry)
end

-- The caller learns of a removal or a new timing only from this reply.
local function is_still_added(name, timing)
  local record = redis.call('HGET', KEY.CRON_ADDED, name)
  return record and cjson.decode(record).timing == timing
end

for i, due in ipairs(args.due) do
  if not due.is_added or is_still_added(due.name, due.timing) then make_pending(i - 1, due) end
end
local all_disabled = redis.call('ZRANGE', KEY.CRON_DISABLED, 0, -1)
return {won, redis.call('ZRANGE', KEY.CRON_PENDING, 0, -1), rewound, known, all_disabled, redis.call('GET', KEY.CRON_REVISION)}
