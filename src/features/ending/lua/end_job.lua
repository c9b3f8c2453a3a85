-- Ends a job that has left Redis and will never reach a worker, whose settlement would do this: its lock is freed, its
-- batch counts it dead, and its waiters count it failed. These are its ties. A script that calls `end_job` ends with
-- `finish_batches`.
local WAITER_SECONDS = 21600
-- What a job with ties costs a script, beside the one step of its removal. Each may be of another batch.
local STEPS_OF_ENDING = 9

-- Nil for a job that has none of our fields, and so no ties. Parsing costs far more than a look at the text.
local function parse_if_tied(payload)
  if not payload:find('"oxide_', 1, true) then return end
  local is_json, job = pcall(cjson.decode, payload)
  return is_json and type(job) == 'table' and job or nil
end

local function waiters_of(job)
  return type(job.oxide_waiter) == 'table' and job.oxide_waiter or {}
end

-- A copy of a job may have a new jid, but its ties still name the first.
local function first_jid(job)
  local function named_in(tie) return type(tie) == 'string' and tie:match(':([^;]*)') end
  return tostring(named_in(job.oxide_batch) or waiters_of(job)[1] or named_in(job.oxide_lock) or job.jid)
end

-- Apps move a job by pushing its payload again and deleting the old entry. This key names the latest such copy.
local function copy_key(job)
  return 'oxide:v1:copy:' .. first_jid(job)
end

local function goes_on_as_copy(job)
  local latest = redis.call('GET', copy_key(job))
  return latest and redis.call('DEL', copy_key(job)) == 1 and latest ~= job.oxide_copy
end

-- `from` is the key that it has left. The waiters of a dead job have been told. Without `from`, copies end too.
-- Returns whether it may have had ties.
local function end_job(payload, from)
  local job = parse_if_tied(payload)
  if not job or (from and goes_on_as_copy(job)) then return job ~= nil end
  if type(job.oxide_lock) == 'string' then change_lock(job.oxide_lock, '0') end
  if type(job.oxide_batch) == 'string' then note_progress(job.oxide_callback and 'callback' or 'job', job.oxide_batch, 'dead') end
  local waiters = from == 'dead' and {} or waiters_of(job)
  for i = 2, #waiters do
    local key = tostring(waiters[i])
    if key:find('^oxide:v1:waiter:[%x-]+$') and type(redis.pcall('LPUSH', key, 'f:' .. tostring(waiters[1]))) == 'number' then
      redis.call('EXPIRE', key, WAITER_SECONDS)
    end
  end
  return true
end

-- Whoever has removed a job may be about to push it again. It is undecided until they say that they are done, or for a
-- minute, after which a worker takes them for dead.
local UNDECIDED, UNDECIDED_SECONDS = 'oxide:v1:undecided', 60

local function leave_undecided(payload)
  if parse_if_tied(payload) then redis.call('ZADD', UNDECIDED, whole(batch_now() + UNDECIDED_SECONDS), payload) end
end

local function decide(payload)
  if redis.call('ZREM', UNDECIDED, payload) == 1 then end_job(payload, UNDECIDED) end
end

-- For a deletion that a copy may follow. So may an equal new job, which the lock must not drop.
local function end_job_later(payload, from)
  local job = parse_if_tied(payload)
  if not job or from == 'dead' or redis.call('EXISTS', copy_key(job)) == 1 then return end_job(payload, from) end
  if type(job.oxide_lock) == 'string' then change_lock(job.oxide_lock, '0') end
  leave_undecided(payload)
end
