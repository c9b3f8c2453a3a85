-- Cancels some of the jobs that a scan has just found in one place. Those of a list come from its highest index down.
-- Returns 1 or 0 for each that it has come to, as the job was still there or not.
local args = arguments [[ kind, name, queue?, jobs: [{payload, mark: number, wait_list?}] ]]
local ending = require 'ending/ending'
local places = require 'queued/places'
local stored = require 'cancel/stored'

local STEPS_A_JOB, MOST_STEPS, WINDOW_BYTES = 2000, 2 * stored.DEEPEST_REMOVED, 262144
local key, shift, steps, removed = places.key(args), 0, 0, {}

-- Each push since the scan has moved the job one further.
local function index_of(job)
  if redis.call('LINDEX', key, job.mark + shift) == job.payload then return job.mark + shift end
  steps = steps + 10 * STEPS_A_JOB
  for i, payload in ipairs(redis.call('LRANGE', key, job.mark, job.mark + math.ceil(WINDOW_BYTES / #job.payload))) do
    if payload == job.payload then
      shift = i - 1
      return job.mark + shift
    end
  end
end

for i, job in ipairs(args.jobs) do
  if steps >= MOST_STEPS then break end
  local index = args.kind == 'set' or index_of(job)
  local depth = index and stored.cancel(args, job.payload, index, job.wait_list)
  removed[i], steps = depth and 1 or 0, steps + STEPS_A_JOB + (depth or 0)
end
ending.finish()
return removed
