local entries, files, pending, claims = unpack(KEYS, 1, 4)
-- Cron runs on the hosts' clocks, as its lines do. `file` is a digest of the caller's schedule.
local now, file = tonumber(ARGV[1]), ARGV[2]

local function load(name)
  local json = redis.call('HGET', entries, name)
  return json and cjson.decode(json)
end

local function save(name, entry)
  redis.call('HSET', entries, name, cjson.encode(entry))
end

local function silent_for(version)
  return now - (tonumber(redis.call('ZSCORE', files, version)) or 0)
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
