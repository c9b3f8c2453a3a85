-- One step of the search for the job with this id. A job that it finds is removed and ended, unless a process has it.
-- In the first of the places, it goes on from the cursor, and reads a page of so many jobs.
-- Returns how many places it has finished, and the cursor and page size for the next step. If it has found the job, its
-- jid follows, whether it was removed and, if so, its payload. One that a worker has may be what killed it.
local args = arguments [[ id, cursor, page_size: number, places: [{kind, name, queue?}] ]]
local ending = require 'ending/ending'
local places = require 'queued/places'
local stored = require 'cancel/stored'

local id = args.id

-- Active Job's `retry_on` pushes a new Sidekiq job. That has the same `job_id`, and names the jid before it.
local function job_with_id(payload)
  if not payload:find(id, 1, true) then return end
  local is_json, job = pcall(cjson.decode, payload)
  if not is_json or type(job) ~= 'table' or job.class == stored.STAND_IN then return end
  local active_job = job.wrapped and type(job.args) == 'table' and type(job.args[1]) == 'table' and job.args[1] or {}
  return (job.jid == id or active_job.job_id == id or active_job.provider_job_id == id) and job or nil
end

local found = {}
local finished, cursor, page_size = places.walk(args, function(before, payload, mark)
  local job, place = job_with_id(payload), args.places[before + 1]
  if not job then return end
  local is_removed = place.kind ~= 'working' and stored.cancel(place, payload, mark) ~= nil
  found = {tostring(job.jid), is_removed and 1 or 0, is_removed and payload}
  return true
end)
ending.finish()
return {finished, cursor, page_size, unpack(found)}
