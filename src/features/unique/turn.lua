-- Equal jobs can exist beside the one that has the lock, and only one of them may run at a time: that one has the turn.
-- The turn names the job's place in a working set, and is over once the job has left it, however that came about.
local function turn_is_taken(turn)
  local working, field = unpack(redis.call('HMGET', turn, 'working', 'field'))
  return working and redis.call('HEXISTS', working, field) == 1, working, field
end

-- False if a twin is running. Unless the lock ends with this start, one that has lapsed is taken again.
local function take_turn(working, field, lock, life, ends_lock)
  local key, holder = lock_parts(lock)
  if not holder then return true end
  local turn = beside_lock(lock, 'turn')
  local is_taken, its_working, its_field = turn_is_taken(turn)
  -- A turn that is the job's own shows that this call is a repeat, after a lost reply.
  local may_start = not is_taken or (its_working == working and its_field == field)
  if may_start then
    redis.call('HSET', turn, 'working', working, 'field', field, 'holder', holder)
    redis.call('PEXPIRE', turn, life)
  end
  if may_start and ends_lock then
    change_lock(lock, '0')
  elseif (redis.call('GET', key) or holder) == holder then
    write_lock(lock, life)
  end
  return may_start
end

-- A job waits for its turn in the scheduled set, where Sidekiq's API sees it, and from which it comes back by itself
-- if its twin crashes. The line has a copy, by which the twin's end can queue it sooner.
local function wait_in_line(lock, queue, payload, at)
  local reply, line = redis.pcall('ZADD', 'schedule', at, payload), beside_lock(lock, 'line')
  if type(reply) == 'table' then return reply.err end
  redis.call('HSET', line, redis.sha1hex(lock) .. queue, payload)
  redis.call('PEXPIRE', line, math.max(math.ceil(tonumber(at) * 1000 - now_ms()), 0) + 60000)
end

-- Has a turn that goes on last for `life` ms at least. One that is over passes to a job in line, whose queue is returned.
local function renew_or_pass_turn(lock, life)
  local turn, line = beside_lock(lock, 'turn'), beside_lock(lock, 'line')
  if turn_is_taken(turn) then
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
    if tonumber(redis.pcall('ZSCORE', 'schedule', payload)) and tonumber(redis.pcall('RPUSH', 'queue:' .. queue, payload)) then
      redis.pcall('SADD', 'queues', queue)
      redis.call('ZREM', 'schedule', payload)
      return queue
    end
  end
end
