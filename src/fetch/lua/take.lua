-- Moves jobs from queues into the working set, each under the field "token:strikes:queue".
-- KEYS[3..] are the queues and ARGV[5..] their quotas.
-- Returns nil in a closed epoch, else for each queue {has more, payloads, {position, strikes}...}.
local working, strikes_key = KEYS[1], KEYS[2]
local token, room, budget = tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])

if redis.call('HGET', working, 'epoch') ~= ARGV[1] then return false end

local any_strikes

-- A job's strikes travel with it: out of the shared set, into its field.
local function store(popped, count, queue, payloads, struck)
  if any_strikes == nil then any_strikes = redis.call('EXISTS', strikes_key) == 1 end
  local scores = any_strikes and redis.call('ZMSCORE', strikes_key, unpack(popped, 1, count)) or {}
  local fields, clean, taken = {}, ':0:' .. queue, #payloads
  for i = 1, count do
    local suffix = clean
    if scores[i] and redis.call('ZREM', strikes_key, popped[i]) == 1 then
      suffix = ':' .. scores[i] % 1000 .. ':' .. queue
      struck[#struck + 1] = {taken + i - 1, scores[i] % 1000}
    end
    fields[2 * i - 1], fields[2 * i] = token .. suffix, popped[i]
    payloads[taken + i] = popped[i]
    token = token + 1
  end
  redis.call('HSET', working, unpack(fields))
end

local reply = {}
for k = 3, #KEYS do
  local key, quota = KEYS[k], math.min(tonumber(ARGV[k + 2]), room)
  local payloads, struck = {}, {}
  -- The first payload shows how many of its size fit the byte budget.
  local chunk, largest = 1, 1
  while quota > 0 and budget > 0 do
    local asked = math.min(chunk, quota)
    local popped = redis.call('RPOP', key, asked)
    if not popped then break end
    local kept = 0
    while kept < #popped and budget > 0 do
      kept = kept + 1
      local size = #popped[kept]
      budget = budget - size
      if size > largest then largest = size end
    end
    for i = #popped, kept + 1, -1 do redis.call('RPUSH', key, popped[i]) end
    store(popped, kept, key:sub(#'queue:' + 1), payloads, struck)
    quota, room = quota - kept, room - kept
    if #popped < asked then break end
    chunk = math.min(64, math.ceil(budget / largest))
  end
  -- Reading the key last also arms client tracking on it.
  reply[k - 2] = {redis.call('EXISTS', key), payloads, struck}
end
return reply
