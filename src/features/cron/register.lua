-- Registers the caller's entries: ARGV[6..] are fours of name, timing, class and the last occurrence that it knows of.
-- At boot its file becomes the current one, and a new or retimed entry starts from now. Later it only fills in what
-- is missing, or is only a monitor's. ARGV[5] holds the fields that it registers about the app, as JSON.
-- Returns each entry's last occurrence, and the names of those that a wrong clock had put in the future.
local app, booting, forget_after = KEYS[9], ARGV[3] == '1', tonumber(ARGV[4])

mark_file_live()
local lasts, rewound = {}, {}
for i = 6, #ARGV, 4 do
  local name, timing = ARGV[i], ARGV[i + 1]
  local entry = load(name)
  if booting or not entry or entry.file:match('^monitor:') then
    entry = entry or {last = tonumber(ARGV[i + 3]), timing = not booting and timing}
    if rewind(entry, math.floor(now)) then rewound[#rewound + 1] = name end
    if entry.timing ~= timing then entry.last = math.max(entry.last, math.floor(now)) end
    entry.timing, entry.class, entry.file = timing, ARGV[i + 2], file
    save(name, entry)
  end
  lasts[#lasts + 1] = math.floor(redis.call('ZSCORE', disabled, name) and now or entry.last)
end
for field, value in pairs(cjson.decode(ARGV[5])) do
  redis.call(booting and 'HSET' or 'HSETNX', app, field, value)
end

-- By the earlier clock, so that one that is far ahead forgets nothing.
local forget_before = math.min(now, redis_now) - forget_after
local classes = {}
for _, name in ipairs(redis.call('HKEYS', entries)) do
  local entry = load(name)
  if booting and entry.file ~= ADDED_FILE and last_tick(entry.file) < forget_before then
    forget(name)
  else
    classes['class:' .. tostring(entry.class)] = true
  end
end
for _, field in ipairs(redis.call('HKEYS', app)) do
  if field:match('^class:') and not classes[field] then redis.call('HDEL', app, field) end
end
redis.call('ZREMRANGEBYSCORE', files, '-inf', forget_before)
return {lasts, rewound}
