-- Removes jobs from the working set and applies their effects. A job that is not there has been settled or recovered
-- already, so its effects are skipped: they happen once, however often the script is sent.
-- Each settlement is field, destination, score, entry, the entry's end, incident, and a count of notices followed by
-- that many pairs of key and notice. Another fetcher's job has an empty field. KEYS[7..] are the queues and waiters.
-- Returns nil in a closed epoch. Otherwise it returns {position, error} for each job that its destination refused,
-- which stays in the working set, and the error of a waiter's key that refused its notices.
local working, strikes_key, retry, dead, incidents, totals = unpack(KEYS, 1, 6)
local epoch, dead_since, dead_last_rank, waiter_life = unpack(ARGV, 1, 4)
local INCIDENTS_KEPT = 50

if redis.call('HGET', working, 'epoch') ~= epoch then return false end

local any_dead = false
local function move(field, destination, score, entry, entry_end)
  if destination == 'retry' then return failed(redis.pcall('ZADD', retry, score, entry)) end
  if destination == 'dead' or destination == 'dead_unread' then
    if destination == 'dead_unread' then entry = entry .. cjson.encode(redis.call('HGET', working, field)) .. entry_end end
    local refusal = failed(redis.pcall('ZADD', dead, score, entry))
    any_dead = any_dead or not refusal
    return refusal
  end
  local push, new_strikes = destination == 'back' and 'LPUSH' or 'RPUSH', destination == 'strike' and 1 or 0
  return give_back(strikes_key, field, redis.call('HGET', working, field), push, new_strikes)
end

local function record_pill(incident)
  redis.call('LPUSH', incidents, incident)
  redis.call('LTRIM', incidents, 0, INCIDENTS_KEPT - 1)
  redis.call('EXPIRE', incidents, INCIDENT_SECONDS)
  add_to_total(totals, 'pills', 1)
end

local refused, notices, position, i = {}, {}, 0, 5
while i <= #ARGV do
  local field, destination, score, entry, entry_end, incident = unpack(ARGV, i, i + 5)
  local first_notice, next_settlement = i + 7, i + 7 + 2 * tonumber(ARGV[i + 6])
  local applies = field == ''
  if not applies then
    local refusal = destination ~= '' and redis.call('HEXISTS', working, field) == 1
      and move(field, destination, score, entry, entry_end)
    if refusal then
      refused[#refused + 1] = {position, refusal}
    else
      applies = redis.call('HDEL', working, field, 'started:' .. parse(field)) > 0
    end
  end
  if applies then
    if incident ~= '' then record_pill(incident) end
    for n = first_notice, next_settlement - 1, 2 do
      notices[ARGV[n]] = notices[ARGV[n]] or {}
      table.insert(notices[ARGV[n]], ARGV[n + 1])
    end
  end
  position, i = position + 1, next_settlement
end

if any_dead then trim_dead_set(dead, dead_since, dead_last_rank) end
local notice_error = false
for key, entries in pairs(notices) do
  local refusal = failed(redis.pcall('LPUSH', key, unpack(entries)))
  if refusal then notice_error = refusal else redis.call('PEXPIRE', key, waiter_life) end
end
return {refused, notice_error}
