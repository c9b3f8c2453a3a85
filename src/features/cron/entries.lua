-- Cron's entries and their pending runs.
local clock = require 'store/clock'

local entries = {}
-- Stands for the version of the file in an entry that was added at run time.
entries.ADDED_FILE = 'added'

-- A stored time beyond this was written while a clock was ahead. `now` is Redis's time as the caller read it, and is
-- old if the caller has stalled since.
function entries.horizon(now)
  return math.max(now, clock.ms() / 1000) + 60
end

function entries.load(name)
  local json = redis.call('HGET', KEY.CRON_ENTRIES, name)
  return json and cjson.decode(json)
end

function entries.save(name, entry)
  redis.call('HSET', KEY.CRON_ENTRIES, name, cjson.encode(entry))
end

-- Left in the future, an entry would not fire until then.
function entries.rewind(entry, last, now)
  if entry.last <= entries.horizon(now) then return false end
  entry.last, entry.ran, entry.pushed, entry.requested = last, nil, nil, nil
  return true
end

function entries.last_tick(version)
  return tonumber(redis.call('ZSCORE', KEY.CRON_FILES, version)) or 0
end

-- Such an entry wins over an added one of the same name.
function entries.is_in_live_file(entry, now, file_life)
  return entry and entry.file ~= entries.ADDED_FILE and now - entries.last_tick(entry.file) <= file_life
end

-- `file` names the version of the caller's schedule. Returns whether Redis had no record of it.
function entries.mark_file_live(file, now)
  -- The life is `FILE_LIFE` in `liveness.rs`.
  redis.call('SET', KEY.CRON_POLLED, 0, 'EX', 5)
  for _, version in ipairs(redis.call('ZRANGEBYSCORE', KEY.CRON_FILES, entries.horizon(now), '+inf')) do
    redis.call('ZADD', KEY.CRON_FILES, now, version)
  end
  return redis.call('ZADD', KEY.CRON_FILES, 'GT', now, file) == 1
end

-- Has every poller read the added entries again. A count would repeat itself once Redis had been emptied.
function entries.mark_added_changed()
  if redis.call('EXISTS', KEY.CRON_ADDED) == 0 then return redis.call('DEL', KEY.CRON_REVISION) end
  redis.call('SET', KEY.CRON_REVISION, string.format('%d', math.max(clock.ms(), (redis.call('GET', KEY.CRON_REVISION) or 0) + 1)))
end

-- A pending run is "occurrence:name", scored by the time of its next try.
function entries.pending_runs(name)
  local runs = {}
  for _, run in ipairs(redis.call('ZRANGE', KEY.CRON_PENDING, 0, -1)) do
    if run:match('^%d+:(.*)$') == name then runs[#runs + 1] = run end
  end
  return runs
end

function entries.occurrence_of(run)
  return tonumber(run:match('^%d+'))
end

function entries.close_run(run)
  redis.call('ZREM', KEY.CRON_PENDING, run)
  redis.call('HDEL', KEY.CRON_CLAIMS, run)
end

function entries.forget(name)
  redis.call('HDEL', KEY.CRON_ENTRIES, name)
  redis.call('ZREM', KEY.CRON_DISABLED, name)
  for _, run in ipairs(entries.pending_runs(name)) do entries.close_run(run) end
end

-- An entry's `ran` and `requested` are the last runs that its line and an operator made pending, and `pushed` is the
-- last that made a job. This closes a run that has made none.
function entries.drop_run(entry, run)
  if entry.ran == entries.occurrence_of(run) then entry.ran = entry.pushed end
  if entry.requested == entries.occurrence_of(run) then entry.requested = nil end
  entries.close_run(run)
end

return entries
