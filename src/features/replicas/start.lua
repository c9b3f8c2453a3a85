-- Says whether this master has a job in a worker's working set, which the worker may have fetched from an earlier one.
--
-- If not, the master has the job somewhere else, or has never heard of it. A batch's callback is sure to be queued
-- again, by the ends of the jobs that are repeated. A job that starts only once is queued here as a copy. The first
-- copy of a jid to start leaves its name, and the others are dropped.
--
-- Returns 'present', 'superseded', 'stranger' if it does not know the worker, or 'unsure' to be asked thoroughly.
local args = arguments [[
  RECOVERED, working: key, field, owner, is_thorough: flag, is_restored: flag,
  -- Only for a job that starts once. The original has no name as a copy.
  jid?, copy?, unmarked?, marked?
]]

local MARK = '{"oxide_started":true,'
local ORIGINAL, UNDECIDED = 'original', 'undecided'
-- A copy is made while an old master still takes writes. But it, or the original, may then wait in a queue for long.
local SECONDS, SECONDS_WITH_COPIES = 600, 30 * 86400

local key = args.jid and KEY.STARTED_COPY_PREFIX .. args.jid
local started = key and redis.call('GET', key)
local is_decided = started and started ~= UNDECIDED

local function note_start()
  redis.call('SET', key, args.copy or ORIGINAL, 'KEEPTTL')
  if redis.call('TTL', key) < SECONDS then redis.call('EXPIRE', key, SECONDS) end
end

local function queue_copy()
  local _, _, queue = require('working_set/working_set').parse(args.field)
  local field = '"oxide_failover":"' .. redis.sha1hex(args.owner .. args.field .. table.concat(redis.call('TIME'))):sub(1, 16) .. '"'
  local payload, renamed = args.unmarked, 0
  if args.copy and args.copy:match('^%x+$') then payload, renamed = payload:gsub('"oxide_failover":"' .. args.copy .. '"', field) end
  if renamed == 0 then payload = payload:gsub('{', '{' .. field .. ',', 1) end
  redis.call('SET', key, UNDECIDED, 'EX', SECONDS_WITH_COPIES)
  redis.call('RPUSH', KEY.QUEUE_PREFIX .. queue, payload)
  redis.call('SADD', KEY.QUEUES, queue)
end

local payload = not args.is_restored and redis.call('HGET', args.working, args.field)
if payload and not key then return 'present' end
if payload and is_decided and started ~= (args.copy or ORIGINAL) then return 'superseded' end
if payload and payload:sub(1, #MARK) == MARK then
  note_start()
  return 'present'
end
if not args.is_thorough then return 'unsure' end
if payload then
  note_start()
  redis.call('HSET', args.working, args.field, args.marked)
  return 'present'
end

-- A sentinel that lags can name the old master to a worker that has only known the new one.
if redis.call('EXISTS', args.working) == 0 and not redis.call('ZSCORE', KEY.RECOVERED, args.owner) then return 'stranger' end
if key and not is_decided then queue_copy() end
return 'superseded'
