-- Equal jobs can exist beside the one that has the lock, and only one of them may run at a time: that one has the turn.
-- The turn names the job's place in a working set, and is over once the job has left it, however that came about.
local locks = require 'unique/locks'

local settlement = {}

local function line_key(lock)
  return KEY.UNIQUE_LINE_PREFIX .. lock:match('^%x*')
end

-- False if a twin is running. Unless the lock ends with this start, one that has lapsed is taken again.
function settlement.start(set, field, condition)
  local lock, life = condition.first, condition.second
  local key, owner = locks.parts(lock)
  if not owner then return true end
  local turn = locks.turn_key(lock)
  local has_runner, its_working, its_field = locks.is_turn_taken(turn)
  -- A turn that is the job's own shows that this call is a repeat, after a lost reply.
  local may_start = not has_runner or (its_working == set.key and its_field == field)
  if may_start then
    redis.call('HSET', turn, 'working', set.key, 'field', field, 'holder', owner)
    redis.call('PEXPIRE', turn, life)
  end
  if may_start and condition.kind == 'turn_and_unlock' then
    locks.change(lock, '0')
  elseif (redis.call('GET', key) or owner) == owner then
    locks.write(lock, life)
  end
  return may_start
end

-- A job waits for its turn in the scheduled set, where Sidekiq's API sees it, and from which it comes back by itself
-- if its twin crashes. The line has a copy, by which the twin's end can queue it sooner. The job's `entry` is its lock.
function settlement.move(set, job, payload)
  local lock, _, strikes, queue = job.entry, require('working_set/working_set').parse(job.field)
  if not locks.is_turn_taken(locks.turn_key(lock)) then
    -- The twin has ended meanwhile.
    table.insert(set.filled_queues, queue)
    return require('working_set/give_back').job(set, job, payload, 'RPUSH', 0)
  end
  if strikes > 0 then require('working_set/strikes').remember(payload, strikes) end
  local reply = redis.pcall('ZADD', KEY.SCHEDULE, job.score, payload)
  if type(reply) == 'table' then return reply.err end
  redis.call('HSET', line_key(lock), redis.sha1hex(lock) .. queue, payload)
  redis.call('PEXPIRE', line_key(lock), math.max(math.ceil(job.score * 1000 - require('store/clock').ms()), 0) + 60000)
end

-- Gives the lock its new life. A turn that goes on lasts as long at least, and one that is over passes to a job in line.
function settlement.apply(set, effect)
  local lock, life = effect.first, effect.second
  locks.change(lock, life)
  local turn, line = locks.turn_key(lock), line_key(lock)
  if locks.is_turn_taken(turn) then
    if redis.call('PTTL', turn) < tonumber(life) then redis.call('PEXPIRE', turn, life) end
    return
  end
  redis.call('DEL', turn)
  -- Some may have been deleted, or have come due.
  for _ = 1, 10 do
    local name, payload = unpack(redis.call('HRANDFIELD', line, 1, 'WITHVALUES'))
    if not name then return end
    redis.call('HDEL', line, name)
    local queue = name:sub(41)
    if tonumber(redis.pcall('ZSCORE', KEY.SCHEDULE, payload)) and tonumber(redis.pcall('RPUSH', KEY.QUEUE_PREFIX .. queue, payload)) then
      redis.pcall('SADD', KEY.QUEUES, queue)
      redis.call('ZREM', KEY.SCHEDULE, payload)
      return table.insert(set.filled_queues, queue)
    end
  end
end

return settlement
