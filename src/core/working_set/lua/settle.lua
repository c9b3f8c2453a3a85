-- Removes jobs from the working set and applies their effects. A job that is not there has been settled or recovered
-- already, so its effects are skipped: they happen once, however often the script is sent.
-- Each settlement is field, destination, score, entry, the entry's end, its microseconds on a thread, and a count of
-- further effects, each of which is a kind and two values. One that ends no job of ours has an empty field.
-- KEYS[8..] are the queues and waiters.
-- Returns nil in a closed epoch. Otherwise it returns {position, error} for each job that its destination refused,
-- which stays in the working set; the error of a waiter's key that refused its notices; the queues whose wait lists have
-- changed; and those that have got a batch's callback, or a unique job whose turn has come.
local working, strikes_key, retry, dead, incidents, totals, schedule = unpack(KEYS, 1, 7)
local epoch, dead_since, dead_last_rank, waiter_life, owner = unpack(ARGV, 1, 5)
rules_key = ARGV[6]
local INCIDENTS_KEPT = 50

if redis.call('HGET', working, 'epoch') ~= epoch then return false end

local any_dead = false
local function move(field, list, destination, score, entry, entry_end)
  if destination == 'retry' then return failed(redis.pcall('ZADD', retry, score, entry)) end
  if destination == 'schedule' then return failed(redis.pcall('ZADD', schedule, score, entry)) end
  if destination == 'dead' or destination == 'dead_unread' then
    if destination == 'dead_unread' then entry = entry .. cjson.encode(redis.call('HGET', working, field)) .. entry_end end
    local refusal = failed(redis.pcall('ZADD', dead, score, entry))
    any_dead = any_dead or not refusal
    return refusal
  end
  if destination == 'behind_twin' then
    local payload, _, strikes, queue = redis.call('HGET', working, field), parse(field)
    if turn_is_taken(beside_lock(entry, 'turn')) then
      if strikes > 0 then remember_strikes(strikes_key, redis.sha1hex(payload), strikes) end
      return wait_in_line(entry, queue, payload, score)
    end
    -- The twin has ended meanwhile.
    callback_queues[#callback_queues + 1] = queue
  end
  if destination == 'wait_list' then list = entry end
  local push = (destination == 'back' or destination == 'wait_list') and 'LPUSH' or 'RPUSH'
  return give_back(strikes_key, field, redis.call('HGET', working, field), list, push, destination == 'strike' and 1 or 0)
end

local notices = {}
local function apply(kind, first, second)
  if kind == 'notice' then
    notices[first] = notices[first] or {}
    table.insert(notices[first], second)
  elseif kind == 'job' or kind == 'callback' then
    note_progress(kind, first, second)
  elseif kind == 'lock' then
    change_lock(first, second)
    callback_queues[#callback_queues + 1] = renew_or_pass_turn(first, second)
  elseif kind == 'started' then
    note_start(owner, first)
  elseif kind == 'pill' then
    redis.call('LPUSH', incidents, first)
    redis.call('LTRIM', incidents, 0, INCIDENTS_KEPT - 1)
    redis.call('EXPIRE', incidents, INCIDENT_SECONDS)
    add_to_total(totals, 'pills', 1)
  end
end

local has_holds = redis.call('EXISTS', holds_key(owner)) == 1
local refused, position, i = {}, 0, 7
while i <= #ARGV do
  local field, destination, score, entry, entry_end, microseconds = unpack(ARGV, i, i + 5)
  local first_effect, next_settlement = i + 7, i + 7 + 3 * tonumber(ARGV[i + 6])
  local is_ours = field ~= ''
  local list = is_ours and has_holds and end_hold(owner, field, tonumber(microseconds), false)
  local refusal = destination ~= '' and (not is_ours or redis.call('HEXISTS', working, field) == 1)
    and move(field, list, destination, score, entry, entry_end)
  if refusal then refused[#refused + 1] = {position, refusal} end
  -- Only a job of ours is held after a refusal, so another's effects have no second chance.
  if not is_ours or (not refusal and redis.call('HDEL', working, field, 'started:' .. parse(field)) > 0) then
    for e = first_effect, next_settlement - 1, 3 do apply(unpack(ARGV, e, e + 2)) end
  end
  position, i = position + 1, next_settlement
end

local changed = save_holds(owner)
finish_batches()
if any_dead then trim_dead_set(dead, dead_since, dead_last_rank) end
local notice_error = false
for key, entries in pairs(notices) do
  local refusal = failed(redis.pcall('LPUSH', key, unpack(entries)))
  if refusal then notice_error = refusal else redis.call('PEXPIRE', key, waiter_life) end
end
return {refused, notice_error, changed, callback_queues}
