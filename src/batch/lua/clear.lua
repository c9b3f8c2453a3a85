-- One script's worth of clearing a queue or a sorted set. Each job's lock ends, and its batch counts it dead, as it goes.
-- ARGV is the key, "list" or "zset", the most jobs to remove, and when the clearing began, in seconds.
-- Returns how many jobs it removed, and whether there may be more.
local key, kind, most, began = ARGV[1], ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4])
local MOST_BYTES = 500000

local function pop()
  if kind == 'list' then return redis.call('RPOP', key) end
  return redis.call('ZPOPMIN', key)[1]
end

local function parse(payload)
  if not payload:find('oxide_', 1, true) then return {} end
  local is_json, job = pcall(cjson.decode, payload)
  return is_json and type(job) == 'table' and job or {}
end

-- The callbacks of the batches that this clearing ends may go to the very queue. Sidekiq 8 counts in milliseconds.
local function is_new_callback(job)
  local at = kind == 'list' and job.oxide_callback and tonumber(job.enqueued_at)
  return at and (at > 1e11 and at / 1000 or at) >= began
end

local removed, bytes, has_more = 0, 0, true
while removed < most and bytes < MOST_BYTES do
  local payload = pop()
  local job = payload and parse(payload)
  if not job or is_new_callback(job) then
    if job then redis.call('RPUSH', key, payload) end
    has_more = false
    break
  end
  removed, bytes = removed + 1, bytes + #payload
  if type(job.oxide_lock) == 'string' then change_lock(job.oxide_lock, '0') end
  if type(job.oxide_batch) == 'string' then note_progress(job.oxide_callback and 'callback' or 'job', job.oxide_batch, 'dead') end
end
finish_batches()
return {removed, has_more and 1 or 0}
