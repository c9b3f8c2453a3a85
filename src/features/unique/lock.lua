-- A job carries its lock as "digest:holder". The lock's key has the digest in its name, and the holder as its value.
-- A holder is a jid, and then any terms of its push, each as ";name=value".
local function lock_parts(lock)
  local digest, holder = lock:match('^(%x+):(.*)$')
  return 'oxide:v1:unique:' .. (digest or ''), holder
end

-- The digest's other keys: 'turn', 'line' and 'deadline'.
local function beside_lock(lock, kind)
  return 'oxide:v1:unique-' .. kind .. ':' .. (kind == 'deadline' and lock or lock:match('^%x*'))
end

-- This key outlives every lock. Without it, clearing a queue or a set need not look at its jobs.
local longest_life = 0
local function write_lock(lock, life)
  local key, holder = lock_parts(lock)
  redis.call('SET', key, holder, 'PX', life)
  if tonumber(life) > longest_life then
    longest_life = tonumber(life)
    if redis.call('PTTL', 'oxide:v1:any-unique') < longest_life then redis.call('SET', 'oxide:v1:any-unique', 1, 'PX', life) end
  end
end

-- Has the lock end after `life` ms, or with '0' now. One that has lapsed, and may be another job's, is left alone.
local function change_lock(lock, life)
  local key, holder = lock_parts(lock)
  if not holder or redis.pcall('GET', key) ~= holder then return end
  if life == '0' then redis.call('DEL', key) else write_lock(lock, life) end
end
