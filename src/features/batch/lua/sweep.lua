-- Removes and ends the jobs of cancelled batches in one page of a sorted set or a list. Returns the cursor, which is ''
-- at the end, the size of the next page, and the payloads.
--
-- Redis removes from a list by walking it from one end, past the jobs that stay. A list's cursor counts those: from the
-- back, where no fetch can move a job past it, and then, below zero, from the front. Last it goes on from the back
-- through what lies too deep from both ends, where jobs are overwritten instead.
local args = arguments [[ kind, name, queue?, cursor, page_size: number ]]
local batches = require 'batch/batches'
local claims = require 'ending/claims'
local ending = require 'ending/ending'
local lists = require 'queued/lists'
local stored = require 'cancel/stored'
local integer = require('store/values').integer

local MOST_JOBS, MOST_BYTES, MOST_BATCHES, DEEPEST = 200, 262144, 25, 20000
-- To reach one entry Redis skips whole blocks of a list, which is cheap but not free: the sum of such indexes in a script.
local MOST_SKIPPED = 2000000
local GAP = 'oxide-gap'
local removed, seen_batches, batch_count, largest = {}, {}, 0, 1

-- Whether the job is to go. Nil once the script has done enough.
local function is_cancelled(payload)
  largest = math.max(largest, #payload)
  local job = payload:find('"oxide_batch"', 1, true) and ending.parse_if_tied(payload)
  local bid = job and not job.oxide_callback and type(job.oxide_batch) == 'string' and job.oxide_batch:match('^[%w_-]+')
  local batch = batches.find(bid)
  if not (batch and batch.cancelled) then return false end
  if not seen_batches[batch] then seen_batches[batch], batch_count = true, batch_count + 1 end
  return batch_count <= MOST_BATCHES or nil
end

local function sweep_set(key)
  local cursor, scored = unpack(redis.call('ZSCAN', key, args.cursor, 'COUNT', args.page_size))
  local claimed = claims.marked()
  for i = 1, #scored, 2 do
    local goes = is_cancelled(scored[i])
    if goes == nil then return args.cursor end
    if goes and redis.call('ZREM', key, scored[i]) == 1 then
      if claimed[tonumber(scored[i + 1])] then claims.withdraw(scored[i]) end
      removed[#removed + 1] = scored[i]
    end
  end
  return cursor == '0' and '' or cursor
end

local function sweep_list(kind, queue)
  local key, index, size = kind.key(queue, args.name), tonumber(args.cursor), args.page_size
  local step, first = index < 0 and -1 or 1, index < 0 and index - size + 1 or index
  local page, read = redis.pcall('LRANGE', key, integer(first), integer(first + size - 1)), 0
  local is_deep = index > DEEPEST
  while read < #page and not (is_deep and #removed * index > MOST_SKIPPED) do
    local payload, at = page[step > 0 and read + 1 or #page - read], integer(index + step * read)
    local goes = is_cancelled(payload)
    if goes == nil then break end
    if goes and is_deep then
      -- Under the job's own jid, the stand-in's run would read as that job's success.
      stored.overwrite(key, at, payload, redis.sha1hex(payload):sub(1, 24))
    elseif goes then
      redis.call('LSET', key, at, GAP)
      -- A list that is empty is tidied away, which must happen only once.
      if #removed > 0 then kind.removed(queue, args.name) end
    end
    if goes then removed[#removed + 1] = payload end
    read = read + 1
  end
  if is_deep then return (read < #page or read == size) and integer(index + read) or '' end
  if #removed > 0 then
    redis.call('LREM', key, step * #removed, GAP)
    kind.removed(queue, args.name)
  end
  index = index + step * (read - #removed)
  if read == #page and read < size then return '' end
  if index < -DEEPEST then return integer(DEEPEST + 1) end
  return integer(index > DEEPEST and -1 or index)
end

local cursor = args.kind == 'set' and sweep_set(args.name) or sweep_list(lists.KINDS[args.kind], args.queue)
local detail = {wait_list = args.kind == 'wait_list' and args.name}
for _, payload in ipairs(removed) do ending.end_job(payload, nil, 'cancelled', detail) end
ending.finish()
-- A list that is no queue's own has counts to mend for each job.
local most = (args.kind == 'set' or args.kind == 'queue') and MOST_JOBS or MOST_JOBS / 4
return {cursor, math.min(args.page_size * 8, most, math.ceil(MOST_BYTES / largest)), removed}
