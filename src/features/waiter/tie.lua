-- A job that is removed counts as failed for its waiters. It carries the jid that they know, and then their keys.
local notices = require 'waiter/settlement'

local tie = {}
tie.SIGN = KEY.ANY_TRACKED

function tie.first_jid(job)
  return type(job.oxide_waiter) == 'table' and job.oxide_waiter[1]
end

local function notify(job, outcome)
  if type(job.oxide_waiter) ~= 'table' then return end
  for i = 2, #job.oxide_waiter do
    local key = tostring(job.oxide_waiter[i])
    if key:find('^' .. KEY.WAITER_PREFIX .. '[%x-]+$') then notices.apply(nil, {first = key, second = outcome .. tostring(tie.first_jid(job))}) end
  end
end

function tie.end_job(job, from)
  -- The waiters of a dead job have been told.
  if from ~= KEY.DEAD then notify(job, 'f:') end
end

function tie.replaced(job)
  notify(job, 's:')
end

function tie.finish()
  notices.finish({})
end

return tie
