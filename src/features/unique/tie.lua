-- A job that is removed frees its lock, and the turn that a crash has left it.
local tie = {}
tie.SIGN = KEY.ANY_UNIQUE

function tie.first_jid(job)
  return type(job.oxide_lock) == 'string' and job.oxide_lock:match(':([^;]*)')
end

function tie.end_job(job)
  if type(job.oxide_lock) ~= 'string' then return end
  local locks = require 'unique/locks'
  locks.change(job.oxide_lock, '0')
  local turn, _, owner = locks.turn_key(job.oxide_lock), locks.parts(job.oxide_lock)
  if redis.pcall('HGET', turn, 'holder') ~= owner then return end
  local is_taken, working = locks.is_turn_taken(turn)
  if working and not is_taken then redis.call('DEL', turn) end
end

-- An equal new job may follow a deletion at once, and the lock must not drop that.
tie.end_at_once = tie.end_job

return tie
