-- Registers the caller's entries, each with the last occurrence that it knows of.
-- At boot its file becomes the current one, and a new or retimed entry starts from now. Later it only fills in what
-- is missing, or is only a monitor's. `app` has the fields that it registers about the app, as JSON.
-- Returns each entry's last occurrence, and the names of those that a wrong clock had put in the future.
local args = arguments [[
  now: number, file, booting: flag, forget_after: number, app, entries: [{name, timing, class, last: number}]
]]
local entries = require 'cron/entries'

local now, booting = args.now, args.booting

entries.mark_file_live(args.file, now)
local lasts, rewound = {}, {}
for _, own in ipairs(args.entries) do
  local name, timing = own.name, own.timing
  local entry = entries.load(name)
  if booting or not entry or entry.file:match('^monitor:') then
    entry = entry or {last = own.last, timing = not booting and timing}
    if entries.rewind(entry, math.floor(now), now) then rewound[#rewound + 1] = name end
    if entry.timing ~= timing then entry.last = math.max(entry.last, math.floor(now)) end
    entry.timing, entry.class, entry.file = timing, own.class, args.file
    entries.save(name, entry)
  end
  lasts[#lasts + 1] = math.floor(redis.call('ZSCORE', KEY.CRON_DISABLED, name) and now or entry.last)
end
for field, value in pairs(cjson.decode(args.app)) do
  redis.call(booting and 'HSET' or 'HSETNX', KEY.CRON_APP, field, value)
end

local forget_before = now - args.forget_after
local classes = {}
for _, name in ipairs(redis.call('HKEYS', KEY.CRON_ENTRIES)) do
  local entry = entries.load(name)
  if booting and entry.file ~= entries.ADDED_FILE and entries.last_tick(entry.file) < forget_before then
    entries.forget(name)
  else
    classes['class:' .. tostring(entry.class)] = true
  end
end
for _, field in ipairs(redis.call('HKEYS', KEY.CRON_APP)) do
  if field:match('^class:') and not classes[field] then redis.call('HDEL', KEY.CRON_APP, field) end
end
redis.call('ZREMRANGEBYSCORE', KEY.CRON_FILES, '-inf', forget_before)
return {lasts, rewound}
