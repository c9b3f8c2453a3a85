-- Makes a job's write depend on its lock. The guard's `target` is the lock, and its `value` the lock's life in ms.
local locks = require 'unique/locks'

local guard = {}

local function jid_of(owner)
  return (owner:gsub(';%l+=[^;]*', ''))
end

local function term_of(owner, name)
  return owner:match(';' .. name .. '=([^;]*)')
end

-- The job that owns `lock` stands in for a push, and so must not expire before that would have. Both times are in ms.
local function extend_deadline(lock, deadline)
  local key = KEY.UNIQUE_DEADLINE_PREFIX .. lock
  if (tonumber(redis.call('GET', key)) or 0) >= deadline then return end
  local seconds_left = math.max(math.ceil(deadline / 1000) - redis.call('TIME')[1], 0)
  redis.call('SET', key, string.format('%d', deadline), 'EX', seconds_left + 60)
end

-- Whether the owner is sure to do the work of the push, which may then be dropped.
-- `Unique::Terms` writes the terms, and has the same rules for tests.
local function stands_in(owner, lock, own_name, is_late)
  -- A job is pushing its own next run.
  if term_of(own_name, 'after') == jid_of(owner) then return false end
  -- A batch or a waiter hears only of its own jobs. A waiter has already counted a late one.
  local scope = term_of(own_name, 'for')
  if scope and (is_late or scope ~= term_of(owner, 'for')) then return false end
  -- A cancelled job keeps its lock until a worker has dropped it. An Active Job may be cancelled by its own id.
  local cancelled = redis.call('ZMSCORE', KEY.CANCELLED, jid_of(owner), term_of(owner, 'id') or jid_of(owner))
  if cancelled[1] or cancelled[2] then return false end
  -- An owner that has started may have ended before the push was made, with its ack held up by the same outage.
  if is_late and redis.call('HGET', locks.turn_key(lock), 'holder') == owner then return false end

  local deadline, own_deadline = tonumber(term_of(owner, 'until')), tonumber(term_of(own_name, 'until'))
  if not deadline then return true end
  -- It may expire at a time when the push would have run. The second is for hosts whose clocks differ.
  if not own_deadline or own_deadline + 1000 < deadline then return false end
  extend_deadline(lock:match('^%x+:') .. owner, own_deadline)
  return true
end

function guard.admit(write, is_late)
  local key, own_name = locks.parts(write.target)
  local owner = redis.call('GET', key)
  -- A lock that is the job's own shows that this push is a repeat, after a lost reply.
  if owner == own_name then return false end
  if not (owner and stands_in(owner, write.target, own_name, is_late)) then return true end
  return false, {jid_of(own_name), jid_of(owner)}
end

-- A push that is not dropped takes the lock over.
function guard.written(write)
  locks.write(write.target, write.value)
end

return guard
