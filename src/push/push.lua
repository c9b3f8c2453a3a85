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

-- The job is written first, so that a refusal leaves no lock without one.
local function write_with_lock(lock, life, ...)
  local key, own_name = lock_parts(lock)
  local holder = redis.call('GET', key)
  -- A lock that is the job's own shows that this push is a repeat, after a lost reply.
  if holder and holder ~= own_name then duplicates[#duplicates + 1] = {lock, holder} end
  return not holder and (write(...) or write_lock(lock, life))
end

-- Applies the push that begins at ARGV[at], whole or not at all. Returns Redis's error if a key refuses it.
local function apply_push(at)
  -- A script cannot undo a write, so several are checked before the first.
  local refusal = tonumber(ARGV[at]) > 1 and refusal_of_push(at)
  local i = at + 1
  while not refusal and i < position_after_push(at) do
    if ARGV[i] == 'lock' then
      refusal, i = write_with_lock(unpack(ARGV, i + 1, i + 5)), i + 6
    else
      refusal, i = write(unpack(ARGV, i, i + 2)), i + 3
    end
  end
  return refusal or nil
end
