-- Moves jobs from queues into the working set, each under the field "token:strikes:queue".
-- KEYS[3..] are the queues and ARGV[5..] their quotas.
-- Returns nil in a closed epoch. Otherwise it returns, for each queue, what is left in it and its jobs. What is left is
-- 1, 0 or Redis's error. A job is its payload or, for a struck job, the number of its strikes: reading the payload may
-- be what killed its last process, so start.lua hands it over only once that would count.
local working, strikes_key = KEYS[1], KEYS[2]
local token, room, budget = tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])

if redis.call('HGET', working, 'epoch') ~= ARGV[1] then return false end

local any_strikes

-- A job's strikes travel with it: out of the shared set, into its field.
-- Version 0.1 files them under the whole payload, and later ones under its digest.
local function take_strikes(popped, count)
  if any_strikes == nil then any_strikes = redis.call('EXISTS', strikes_key) == 1 end
  if not any_strikes then return end
  local members, strikes = {}, {}
  for i = 1, count do members[2 * i - 1], members[2 * i] = popped[i], redis.sha1hex(popped[i]) end
  for m, score in ipairs(redis.call('ZMSCORE', strikes_key, unpack(members))) do
    if score and redis.call('ZREM', strikes_key, members[m]) == 1 then
      local i = math.ceil(m / 2)
      strikes[i] = math.max(strikes[i] or 0, math.floor(tonumber(score) % 1000))
    end
  end
  return strikes
end

local function store(popped, count, queue, jobs)
  local strikes, fields, taken = take_strikes(popped, count), {}, #jobs
  for i = 1, count do
    local struck = strikes and strikes[i]
    fields[2 * i - 1], fields[2 * i] = string.format('%d:%d:', token, struck or 0) .. queue, popped[i]
    jobs[taken + i] = struck or popped[i]
    token = token + 1
  end
  redis.call('HSET', working, unpack(fields))
end

local function take_from(key, quota)
  local jobs = {}
  -- The first payload shows how many of its size fit the byte budget.
  local chunk, largest = 1, 1
  while quota > 0 and budget > 0 do
    local asked = math.min(chunk, quota)
    local popped = redis.pcall('RPOP', key, asked)
    if not popped then break end
    if popped.err then return {popped.err, jobs} end
    local kept = 0
    while kept < #popped and budget > 0 do
      kept = kept + 1
      local size = #popped[kept]
      budget = budget - size
      if size > largest then largest = size end
    end
    for i = #popped, kept + 1, -1 do redis.call('RPUSH', key, popped[i]) end
    store(popped, kept, key:sub(#'queue:' + 1), jobs)
    quota, room = quota - kept, room - kept
    if #popped < asked then break end
    chunk = math.min(64, math.ceil(budget / largest))
  end
  -- Reading the key last also arms client tracking on it.
  return {redis.call('EXISTS', key), jobs}
end

local reply = {}
for k = 3, #KEYS do reply[k - 2] = take_from(KEYS[k], math.min(tonumber(ARGV[k + 2]), room)) end
return reply
