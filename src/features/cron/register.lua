-- Registers the caller's entries, each with the last occurrence that it knows of.
-- At boot its file becomes the current one, and a new or retimed entry starts from now. Later it only fills in what
-- is missing, or is only a monitor's. `app` has the fields that it registers about the app, as JSON.
-- Returns each entry's last occurrence, and the names of those that a wrong clock had put in the future.
local args = arguments [[
  now: number, file, path?, file_life: number, booting: flag, forget_after: number, app,
  entries: [{name, timing, class, last: number}]
]]
local entries = require 'cron/entries'

local now, booting = args.now, args.booting

-- An entry belongs to the version that booted last. Its `also_in` names the others that were live and had it then.
local function other_live_files(entry)
  local live = {}
  for _, file in ipairs({entry.file, unpack(entry.also_in or {})}) do
    local is_live = now - entries.last_tick(file) <= args.file_life
    if is_live and file ~= args.file then live[#live + 1] = file end
  end
  return live[1] and live
end

entries.mark_file_live(args.file, now)
-- By version, how many of its entries this one has taken over.
local lasts, rewound, taken = {}, {}, {}
for _, own in ipairs(args.entries) do
  local name, timing = own.name, own.timing
  local entry = entries.load(name)
  if booting or not entry or entry.file:match('^monitor:') then
    if entry then
      taken[entry.file], entry.also_in = (taken[entry.file] or 0) + 1, other_live_files(entry)
    end
    entry = entry or {last = own.last, timing = not booting and timing}
    if entries.rewind(entry, math.floor(now), now) then rewound[#rewound + 1] = name end
    if entry.timing ~= timing then entry.last = math.max(entry.last, math.floor(now)) end
    entry.timing, entry.class, entry.file, entry.path, entry.left_out_at = timing, own.class, args.file, args.path, nil
    entries.save(name, entry)
  end
  lasts[#lasts + 1] = math.floor(redis.call('ZSCORE', KEY.CRON_DISABLED, name) and now or entry.last)
end
for field, value in pairs(cjson.decode(args.app)) do
  redis.call(booting and 'HSET' or 'HSETNX', KEY.CRON_APP, field, value)
end

local forget_before = now - args.forget_after
local classes, left_out = {}, {}
for _, name in ipairs(redis.call('HKEYS', KEY.CRON_ENTRIES)) do
  local entry = entries.load(name)
  if booting and entry.file ~= entries.ADDED_FILE and entries.last_tick(entry.file) < forget_before then
    entries.forget(name)
  else
    classes['class:' .. tostring(entry.class)] = true
    if booting and entry.file ~= args.file and entry.file ~= entries.ADDED_FILE and not entry.left_out_at then
      left_out[entry.file] = left_out[entry.file] or {}
      table.insert(left_out[entry.file], {name, entry})
    end
  end
end
-- Workers can have different files on purpose. This is a new version of another only if it has that one's path, or at
-- least half of its entries. `left_out_at` marks those that it lacks, which are then not missed once their workers stop.
for file, lacking in pairs(left_out) do
  if (args.path and lacking[1][2].path == args.path) or (taken[file] or 0) >= #lacking then
    for _, pair in ipairs(lacking) do
      pair[2].left_out_at = now
      entries.save(pair[1], pair[2])
    end
  end
end
for _, field in ipairs(redis.call('HKEYS', KEY.CRON_APP)) do
  if field:match('^class:') and not classes[field] then redis.call('HDEL', KEY.CRON_APP, field) end
end
redis.call('ZREMRANGEBYSCORE', KEY.CRON_FILES, '-inf', forget_before)
return {lasts, rewound}
