-- Records that jobs are about to start. Returns nil in a closed epoch. Otherwise it returns what was read for each job,
-- or nil for one that must not start: a peer has recovered it, or one of its conditions is not met now.
local args = arguments [[
  working: key, epoch, owner, rules?,
  -- `strikes` is what a crash now costs the job, `replacement` is a payload to keep in place of its own, and `read` is
  -- 'payload' or 'ends'.
  jobs: [{field, strikes?, replacement?, read?, conditions: [{kind, first, second}]}]
]]
local working_set = require 'working_set/working_set'

if redis.call('HGET', args.working, 'epoch') ~= args.epoch then return false end

local set = working_set.open(args)
-- A condition's file has `start(set, field, condition)`, which returns whether the job may start.
local CONDITIONS = registered 'conditions'
local END_BYTES = 4096

local function may_start(job)
  if redis.call('HEXISTS', set.key, job.field) == 0 then return false end
  for _, condition in ipairs(job.conditions) do
    if not working_set.feature(set, CONDITIONS[condition.kind]).start(set, job.field, condition) then return false end
  end
  return true
end

local function start(job)
  if job.strikes then redis.call('HSET', set.key, 'started:' .. job.field:match('^%d+'), job.strikes) end
  if job.replacement then redis.call('HSET', set.key, job.field, job.replacement) end
  local read = job.read and redis.call('HGET', set.key, job.field) or ''
  return job.read == 'ends' and #read > 2 * END_BYTES and read:sub(1, END_BYTES) .. read:sub(-END_BYTES) or read
end

local replies = {}
for i, job in ipairs(args.jobs) do replies[i] = may_start(job) and start(job) end
working_set.finish(set)
return replies
