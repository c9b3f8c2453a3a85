-- A push is a list of writes, each a `kind`, a `target` and a `value`: "queue", a queue's name and a payload, or else a
-- sorted set's key, a score and a payload. A kind that a feature has registered is a guard on the write after it.
--
-- A guard's file has `admit(guard, is_late, write)`, which returns whether to write and, if the job is dropped as a duplicate,
-- {its jid, the other's jid}. It may change the write's score. `written(guard, write)` follows the write.
local GUARDS = registered 'guards'
local pushes = {}

-- Keeps what one script's pushes have done.
function pushes.writer()
  return {listed_queues = {}, scheduled = {}, duplicates = {}, any_dead = false}
end

-- Redis's error, if a key would refuse one of the writes.
function pushes.refusal(writes)
  local checked = {}
  for _, write in ipairs(writes) do
    local is_queue = write.kind == 'queue'
    local key = is_queue and KEY.QUEUE_PREFIX .. write.target or write.kind
    checked[key] = checked[key] or GUARDS[key] or redis.pcall(is_queue and 'LLEN' or 'ZCARD', key)
    if type(checked[key]) == 'table' then return checked[key].err end
  end
end

local function store(writer, write)
  local kind, target = write.kind, write.target
  local reply = kind == 'queue' and redis.pcall('LPUSH', KEY.QUEUE_PREFIX .. target, write.value)
    or redis.pcall('ZADD', kind, target, write.value)
  if type(reply) == 'table' then return reply.err end
  if kind == 'queue' and not writer.listed_queues[target] then
    writer.listed_queues[target] = redis.pcall('SADD', KEY.QUEUES, target)
  end
  if kind == KEY.SCHEDULE then writer.scheduled[write.value] = true end
  if kind == KEY.DEAD then writer.any_dead = true end
end

-- The job is written first, so that a refusal leaves no trace of its guard.
local function store_if_admitted(writer, guard, write, is_late)
  local feature = require(GUARDS[guard.kind])
  local is_admitted, duplicate = feature.admit(guard, is_late, write)
  if is_admitted then return store(writer, write) or feature.written(guard, write) end
  if duplicate then require('store/witnesses').tell(write.value, 'duplicate', {twin = duplicate[2]}) end
  writer.duplicates[#writer.duplicates + 1] = duplicate
end

-- Applies a push, whole or not at all, and returns Redis's error if a key refuses it. A late one was made some time ago.
function pushes.apply(writer, writes, is_late)
  -- A script cannot undo a write, so several are checked before the first.
  local refusal, guard = #writes > 1 and pushes.refusal(writes) or nil, nil
  for i = 1, #writes do
    if refusal then break end
    if guard then
      refusal, guard = store_if_admitted(writer, guard, writes[i], is_late), nil
    elseif GUARDS[writes[i].kind] then
      guard = writes[i]
    else
      refusal = store(writer, writes[i])
    end
  end
  return refusal
end

-- How many jobs the push has.
function pushes.count(writes)
  local count = 0
  for _, write in ipairs(writes) do count = count + (GUARDS[write.kind] and 0 or 1) end
  return count
end

return pushes
