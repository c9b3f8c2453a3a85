-- A job carries its lock as "digest:owner". The lock's key has the digest in its name, and the owner as its value.
-- An owner is a jid, and then any terms of its push, each as ";name=value".
local locks = {}
local longest_life = 0

-- The lock's key and its owner.
function locks.parts(lock)
  local digest, owner = lock:match('^(%x+):(.*)$')
  return KEY.LOCK_PREFIX .. (digest or ''), owner
end

function locks.turn_key(lock)
  return KEY.UNIQUE_TURN_PREFIX .. lock:match('^%x*')
end

-- Also returns the working set and the field that the turn names.
function locks.is_turn_taken(turn)
  local working, field = unpack(redis.call('HMGET', turn, 'working', 'field'))
  return working and redis.call('HEXISTS', working, field) == 1, working, field
end

function locks.write(lock, life)
  local key, owner = locks.parts(lock)
  redis.call('SET', key, owner, 'PX', life)
  -- This key outlives every lock. Without it, clearing a queue or a set need not look at its jobs.
  if tonumber(life) > longest_life then
    longest_life = tonumber(life)
    if redis.call('PTTL', KEY.ANY_UNIQUE) < longest_life then redis.call('SET', KEY.ANY_UNIQUE, 1, 'PX', life) end
  end
end

-- Has the lock end after `life` ms, or with '0' now. One that has lapsed, and may be another job's, is left alone.
function locks.change(lock, life)
  local key, owner = locks.parts(lock)
  if not owner or redis.pcall('GET', key) ~= owner then return end
  if life == '0' then redis.call('DEL', key) else locks.write(lock, life) end
end

return locks
