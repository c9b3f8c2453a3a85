-- A job that is removed frees its lock.
local tie = {}
tie.SIGN = KEY.ANY_UNIQUE

function tie.first_jid(job)
  return type(job.oxide_lock) == 'string' and job.oxide_lock:match(':([^;]*)')
end

function tie.end_job(job)
  if type(job.oxide_lock) == 'string' then require('unique/locks').change(job.oxide_lock, '0') end
end

-- An equal new job may follow a deletion at once, and the lock must not drop that.
tie.end_at_once = tie.end_job

return tie
