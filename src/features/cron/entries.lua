local entries, files, pending, claims, disabled, polled, added, revision = unpack(KEYS, 1, 8)
-- Stands for the version of the file in an entry that was added at run time.
local ADDED_FILE = 'added'
-- `now` is the time that the caller's cron goes by. `file` names the version of its schedule.
local now, file = tonumber(ARGV[1]), ARGV[2]
local redis_now = now_ms() / 1000
-- A stored time beyond this is in the future by both clocks, so a clock that was wrong wrote it.
local horizon = math.max(now, redis_now) + 60

local function load(name)
  local json = redis.call('HGET', entries, name)
  return json and cjson.decode(json)
end

local function save(name, entry)
  redis.call('HSET', entries, name, cjson.encode(entry))
end

-- Left in the future, an entry would not fire until then.
local function rewind(entry, last)
  if entry.last <= horizon then return false end
  entry.last, entry.ran, entry.pushed, entry.requested = last, nil, nil, nil
  return true
end

local function last_tick(version)
  return tonumber(redis.call('ZSCORE', files, version)) or 0
end

-- Such an entry wins over an added one of the same name.
local function is_in_live_file(entry, file_life)
  return entry and entry.file ~= ADDED_FILE and now - last_tick(entry.file) <= file_life
end

-- Returns whether Redis had no record of the file.
local function mark_file_live()
  -- The life is `FILE_LIFE` in `liveness.rs`.
  redis.call('SET', polled, now - redis_now, 'EX', 5)
  for _, version in ipairs(redis.call('ZRANGEBYSCORE', files, horizon, '+inf')) do
    redis.call('ZADD', files, now, version)
  end
  return redis.call('ZADD', files, 'GT', now, file) == 1
end

-- Has every poller read the added entries again. A count would repeat itself once Redis had been emptied.
local function mark_added_changed()
  if redis.call('EXISTS', added) == 0 then return redis.call('DEL', revision) end
  redis.call('SET', revision, string.format('%d', math.max(now_ms(), (redis.call('GET', revision) or 0) + 1)))
end

-- A pending run is "occurrence:name", scored by the time of its next try.
local function pending_runs(name)
  local runs = {}
  for _, run in ipairs(redis.call('ZRANGE', pending, 0, -1)) do
    if run:match('^%d+:(.*)$') == name then runs[#runs + 1] = run end
  end
  return runs
end

local function occurrence_of(run)
  return tonumber(run:match('^%d+'))
end

local function close_run(run)
  redis.call('ZREM', pending, run)
  redis.call('HDEL', claims, run)
end

local function forget(name)
  redis.call('HDEL', entries, name)
  redis.call('ZREM', disabled, name)
  for _, run in ipairs(pending_runs(name)) do close_run(run) end
end

-- An entry's `ran` and `requested` are the last runs that its line and an operator made pending, and `pushed` is the
-- last that made a job. This closes a run that has made none.
local function drop_run(entry, run)
  if entry.ran == occurrence_of(run) then entry.ran = entry.pushed end
  if entry.requested == occurrence_of(run) then entry.requested = nil end
  close_run(run)
end
