-- Makes occurrences pending, each once. ARGV[4..] are sixes of name, timing, class, occurrence, whether it should run
-- and whether the entry is an added one.
-- Returns those that the caller saw first, as {position, last occurrence before it, whether it runs}; all pending runs;
-- the names of entries that a wrong clock had put in the future; how many entries Redis has, or 0 if it had lost the file;
-- the names of those that an operator has disabled; and the revision of the added entries.
local MOST_PENDING = 100
local file_life = tonumber(ARGV[3])

local known = mark_file_live() and 0 or redis.call('HLEN', entries)
local won, rewound, waiting = {}, {}, {}
for _, run in ipairs(redis.call('ZRANGE', pending, 0, -1)) do
  local name = run:match('^%d+:(.*)$') or ''
  waiting[name] = (waiting[name] or 0) + 1
end

local function make_pending(position, name, timing, class, occurrence, in_time, own_file)
  local entry = load(name) or {last = occurrence - 1, file = ''}
  if rewind(entry, occurrence - 1) then
    rewound[#rewound + 1] = name
    save(name, entry)
  end
  -- A file's entry wins over an added one of the same name.
  local abandoned = now - last_tick(entry.file) > file_life or (entry.file == ADDED_FILE and own_file ~= ADDED_FILE)
  -- While a later file is live, it alone fires an entry that it has retimed.
  if entry.last >= occurrence or (entry.timing ~= timing and not abandoned) then return end
  if redis.call('ZSCORE', disabled, name) then return end

  local runs = in_time and (waiting[name] or 0) < MOST_PENDING
  if not waiting[name] then entry.error = nil end
  won[#won + 1] = {position, math.floor(entry.timing == timing and entry.last or occurrence), runs and 1 or 0}
  if abandoned then entry.timing, entry.class, entry.file = timing, class, own_file end
  entry.last = occurrence
  if runs then
    entry.ran, waiting[name] = occurrence, (waiting[name] or 0) + 1
    redis.call('ZADD', pending, 0, string.format('%d:%s', occurrence, name))
  end
  save(name, entry)
end

-- The caller learns of a removal or a new timing only from this reply.
local function is_still_added(name, timing)
  local record = redis.call('HGET', added, name)
  return record and cjson.decode(record).timing == timing
end

for i = 4, #ARGV, 6 do
  local name, timing, class, occurrence, in_time, is_added = unpack(ARGV, i, i + 5)
  if is_added == '0' or is_still_added(name, timing) then
    local own_file = is_added == '0' and file or ADDED_FILE
    make_pending(math.floor((i - 4) / 6), name, timing, class, tonumber(occurrence), in_time == '1', own_file)
  end
end
local all_disabled = redis.call('ZRANGE', disabled, 0, -1)
return {won, redis.call('ZRANGE', pending, 0, -1), rewound, known, all_disabled, redis.call('GET', revision)}
