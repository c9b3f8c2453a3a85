local entries, files, pending, claims = unpack(KEYS, 1, 4)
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
  entry.last, entry.ran = last, nil
  return true
end

local function last_tick(version)
  return tonumber(redis.call('ZSCORE', files, version)) or 0
end

-- Returns whether Redis had no record of the file.
local function mark_file_live()
  for _, version in ipairs(redis.call('ZRANGEBYSCORE', files, horizon, '+inf')) do
    redis.call('ZADD', files, now, version)
  end
  return redis.call('ZADD', files, 'GT', now, file) == 1
end

-- A pending run is "occurrence:name", scored by the time of its next try.
local function pending_runs(name)
  local runs = {}
  for _, run in ipairs(redis.call('ZRANGE', pending, 0, -1)) do
    if run:match('^%d+:(.*)$') == name then runs[#runs + 1] = run end
  end
  return runs
end

local function close_run(run)
  redis.call('ZREM', pending, run)
  redis.call('HDEL', claims, run)
end
