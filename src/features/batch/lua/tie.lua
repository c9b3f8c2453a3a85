-- A job that is removed counts as dead in its batch.
local tie = {}
tie.SIGN = KEY.OPEN_BATCHES
local any_ended

function tie.first_jid(job)
  return type(job.oxide_batch) == 'string' and job.oxide_batch:match(':([^;]*)')
end

function tie.end_job(job)
  if type(job.oxide_batch) ~= 'string' then return end
  any_ended = true
  require('batch/progress').note(job.oxide_callback and 'callback' or 'job', job.oxide_batch, 'dead')
end

-- Only a fill writes a member, and its script ends with `progress.finish`.
function tie.replaced(job)
  if type(job.oxide_batch) == 'string' then require('batch/progress').note_replaced(job.oxide_batch) end
end

-- The callbacks of the batches that a clearing ends may go to the very queue. Sidekiq 8 counts in milliseconds.
function tie.was_pushed_since(began, payload)
  local job = payload:find('"oxide_callback"', 1, true) and require('ending/ending').parse_if_tied(payload)
  local at = job and job.oxide_callback and tonumber(job.enqueued_at)
  return at and (at > 1e11 and at / 1000 or at) >= began
end

function tie.finish()
  if any_ended then require('batch/progress').finish() end
end

return tie
