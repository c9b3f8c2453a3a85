-- One step of the search for the job with this id. A job that it finds is removed and ended, unless a process has it.
-- In the first of the places, it goes on from the cursor, and reads a page of so many jobs.
-- Returns how many places it has finished, and the cursor and page size for the next step. If it has found the job, its
-- jid follows, whether it was removed and, if so, its payload. One that a worker has may be what killed it.
local args = arguments [[ id, cursor, page_size: number, places: [{kind, name, queue?}] ]]
local claims = require 'ending/claims'
local ending = require 'ending/ending'
local lists = require 'queued/lists'
local integer = require('store/values').integer

local id, cursor, page_size = args.id, args.cursor, args.page_size
local MOST_READ, MOST_BYTES_READ = 2000, 1048576
-- LREM walks the list from one end.
local DEEPEST_REMOVED = 100000
local STAND_IN = 'Sidekiq::Oxide::CancelledJob'

-- Active Job's `retry_on` pushes a new Sidekiq job. That has the same `job_id`, and names the jid before it.
local function job_with_id(payload)
  if not payload:find(id, 1, true) then return end
  local is_json, job = pcall(cjson.decode, payload)
  if not is_json or type(job) ~= 'table' or job.class == STAND_IN then return end
  local active_job = job.wrapped and type(job.args) == 'table' and type(job.args[1]) == 'table' and job.args[1] or {}
  return (job.jid == id or active_job.job_id == id or active_job.provider_job_id == id) and job or nil
end

-- Far from both ends of a list, a job is overwritten with one that does nothing, which takes no walk. False if so.
local function remove_from_list(key, index, payload, job)
  local from_front = redis.call('LLEN', key) - 1 - index
  if math.min(index, from_front) <= DEEPEST_REMOVED then
    return redis.call('LREM', key, index < from_front and 1 or -1, payload) == 1
  end
  -- cjson would round the stamp, and write an empty list as an object.
  local stamp = string.format('%.17g', tonumber(job.enqueued_at) or 0)
  local fields = cjson.encode({class = STAND_IN, jid = job.jid, queue = job.queue, retry = false})
  redis.call('LSET', key, index, '{"args":[],"created_at":' .. stamp .. ',"enqueued_at":' .. stamp .. ',' .. fields:sub(2))
  return false
end

-- The places that are no list of a queue have a command that scans them.
local KINDS = {
  working = {scan = 'HSCAN', key = function(_, owner) return KEY.WORKING_PREFIX .. owner end},
  set = {scan = 'ZSCAN', key = function(_, name) return name end},
}
for name, kind in pairs(lists.KINDS) do KINDS[name] = kind end

-- Returns payloads, and the cursor after them, which is '0' at the end. A key of another type has no jobs.
local function read_page(kind, key)
  if not kind.scan then
    -- From the back, so that neither a push nor a fetch moves a job to where the search has been.
    local payloads = redis.pcall('LRANGE', key, cursor, integer(cursor + page_size - 1))
    return payloads, #payloads < page_size and '0' or integer(cursor + page_size)
  end
  local reply, payloads = redis.pcall(kind.scan, key, cursor, 'COUNT', page_size), {}
  for i = kind.scan == 'HSCAN' and 2 or 1, #(reply[2] or {}), 2 do payloads[#payloads + 1] = reply[2][i] end
  return payloads, reply[1] or '0'
end

-- False if a process has the job.
local function remove(kind, key, index, payload, job, name, queue_name)
  if kind == KINDS.working then return false end
  if kind == KINDS.set then
    if claims.marked()[tonumber(redis.call('ZSCORE', key, payload))] then claims.withdraw(payload) end
    return redis.call('ZREM', key, payload) == 1
  end
  if remove_from_list(key, index, payload, job) then kind.removed(queue_name, name) end
  return true
end

local finished, read, bytes = 0, 0, 0
while finished < #args.places and read < MOST_READ / 2 and bytes < MOST_BYTES_READ / 2 do
  local place = args.places[finished + 1]
  local kind, name, queue_name = KINDS[place.kind], place.name, place.queue or ''
  local key, largest = kind.key(queue_name, name), 1
  local payloads, next_cursor = read_page(kind, key)
  for i, payload in ipairs(payloads) do
    local job = job_with_id(payload)
    if job then
      local is_removed = remove(kind, key, cursor + i - 1, payload, job, name, queue_name)
      if is_removed then ending.end_job(payload) end
      ending.finish()
      return {finished, '0', 1, tostring(job.jid), is_removed and 1 or 0, is_removed and payload}
    end
    bytes, largest = bytes + #payload, math.max(largest, #payload)
  end
  read, cursor = read + #payloads + 1, next_cursor
  -- The payloads so far show how many of their size fit.
  page_size = cursor == '0' and 1 or math.min(page_size * 8, MOST_READ, math.ceil(MOST_BYTES_READ / largest))
  if cursor == '0' then finished = finished + 1 end
end
return {finished, cursor, page_size}
