-- A push in ARGV is a count of writes, then for each "queue", a queue's name and a payload, or else a sorted set's key,
-- a score and a payload. A write of "lock", a lock and its life makes the next one depend on getting that lock.
local function position_after_push(at)
  return at + 1 + 3 * tonumber(ARGV[at])
end

local function refusal_of_push(at)
  local checked = {}
  for i = at + 1, position_after_push(at) - 1, 3 do
    local is_queue = ARGV[i] == 'queue'
    local key = is_queue and 'queue:' .. ARGV[i + 1] or ARGV[i]
    checked[key] = checked[key] or key == 'lock' or redis.pcall(is_queue and 'LLEN' or 'ZCARD', key)
    if type(checked[key]) == 'table' then return checked[key].err end
  end
end

local listed_queues, scheduled, any_dead, duplicates = {}, {}, false, {}

local function write(kind, target, payload)
  local reply = kind == 'queue' and redis.pcall('LPUSH', 'queue:' .. target, payload)
    or redis.pcall('ZADD', kind, target, payload)
  if type(reply) == 'table' then return reply.err end
  if kind == 'queue' then listed_queues[target] = listed_queues[target] or redis.pcall('SADD', 'queues', target) end
  if kind == 'schedule' then scheduled[payload] = true end
  any_dead = any_dead or kind == 'dead'
end

local function jid_of(holder)
  return (holder:gsub(';%l+=[^;]*', ''))
end

local function term_of(holder, name)
  return holder:match(';' .. name .. '=([^;]*)')
end

-- The job that holds `lock` stands in for a push, and so must not expire before that would have. Both times are in ms.
local function extend_deadline(lock, deadline)
  local key = beside_lock(lock, 'deadline')
  if (tonumber(redis.call('GET', key)) or 0) >= deadline then return end
  local seconds_left = math.max(math.ceil(deadline / 1000) - redis.call('TIME')[1], 0)
  redis.call('SET', key, string.format('%d', deadline), 'EX', seconds_left + 60)
end

-- Whether the holder is sure to do the work of the push, which may then be dropped. A late push was made some time ago.
-- `Unique::Terms` writes the terms, and has the same rules for tests.
local function stands_in(holder, lock, own_name, is_late)
  -- A job is pushing its own next run.
  if term_of(own_name, 'after') == jid_of(holder) then return false end
  -- A batch or a waiter hears only of its own jobs. A waiter has already counted a late one.
  local scope = term_of(own_name, 'for')
  if scope and (is_late or scope ~= term_of(holder, 'for')) then return false end
  -- A cancelled job keeps its lock until a worker has dropped it. An Active Job may be cancelled by its own id.
  local cancelled = redis.call('ZMSCORE', 'oxide:v1:cancelled', jid_of(holder), term_of(holder, 'id') or jid_of(holder))
  if cancelled[1] or cancelled[2] then return false end
  -- A holder that has started may have ended before the push was made, with its ack held up by the same outage.
  if is_late and redis.call('HGET', beside_lock(lock, 'turn'), 'holder') == holder then return false end

  local deadline, own_deadline = tonumber(term_of(holder, 'until')), tonumber(term_of(own_name, 'until'))
  if not deadline then return true end
  -- It may expire at a time when the push would have run. The second is for hosts whose clocks differ.
  if not own_deadline or own_deadline + 1000 < deadline then return false end
  extend_deadline(lock:match('^%x+:') .. holder, own_deadline)
  return true
end

-- A push that is not dropped takes the lock over. Its job is written first, so that a refusal leaves no lock without one.
local function write_with_lock(is_late, lock, life, ...)
  local key, own_name = lock_parts(lock)
  local holder = redis.call('GET', key)
  -- A lock that is the job's own shows that this push is a repeat, after a lost reply.
  if holder == own_name then return end
  if not (holder and stands_in(holder, lock, own_name, is_late)) then return write(...) or write_lock(lock, life) end
  duplicates[#duplicates + 1] = {jid_of(own_name), jid_of(holder)}
end

-- Applies the push that begins at ARGV[at], whole or not at all. Returns Redis's error if a key refuses it.
local function apply_push(at, is_late)
  -- A script cannot undo a write, so several are checked before the first.
  local refusal = tonumber(ARGV[at]) > 1 and refusal_of_push(at)
  local i = at + 1
  while not refusal and i < position_after_push(at) do
    if ARGV[i] == 'lock' then
      refusal, i = write_with_lock(is_late, unpack(ARGV, i + 1, i + 5)), i + 6
    else
      refusal, i = write(unpack(ARGV, i, i + 2)), i + 3
    end
  end
  return refusal or nil
end
