-- A push in ARGV is a count of writes, then for each "queue", a queue's name and a payload, or else a sorted set's key,
-- a score and a payload.
local function position_after_push(at)
  return at + 1 + 3 * tonumber(ARGV[at])
end

local function refusal_of_push(at)
  for i = at + 1, position_after_push(at) - 1, 3 do
    local reply = ARGV[i] == 'queue' and redis.pcall('LLEN', 'queue:' .. ARGV[i + 1]) or redis.pcall('ZCARD', ARGV[i])
    if type(reply) == 'table' then return reply.err end
  end
end

local listed_queues, scheduled, any_dead = {}, {}, false

-- Applies the push that begins at ARGV[at], whole or not at all. Returns Redis's error if a key refuses it.
local function apply_push(at)
  -- A script cannot undo a write, so several are checked before the first.
  local refusal = tonumber(ARGV[at]) > 1 and refusal_of_push(at)
  if refusal then return refusal end
  for i = at + 1, position_after_push(at) - 1, 3 do
    local kind, target, payload = ARGV[i], ARGV[i + 1], ARGV[i + 2]
    local reply = kind == 'queue' and redis.pcall('LPUSH', 'queue:' .. target, payload)
      or redis.pcall('ZADD', kind, target, payload)
    if type(reply) == 'table' then return reply.err end
    if kind == 'queue' then listed_queues[target] = listed_queues[target] or redis.pcall('SADD', 'queues', target) end
    if kind == 'schedule' then scheduled[payload] = true end
    any_dead = any_dead or kind == 'dead'
  end
end
