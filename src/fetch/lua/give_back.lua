local STRIKE_SECONDS = 72 * 3600

local function parse(field)
  local token, strikes, queue = field:match('^(%d+):(%d+):(.*)$')
  return token, tonumber(strikes), queue
end

-- A score is the time in seconds followed by three digits of strikes, so old entries can be trimmed.
local function remember_strikes(strikes_key, payload, strikes)
  local second = math.floor(now_ms() / 1000)
  local twin = (redis.call('ZSCORE', strikes_key, payload) or 0) % 1000
  redis.call('ZADD', strikes_key, second * 1000 + math.min(math.max(strikes, twin), 999), payload)
  redis.call('ZREMRANGEBYSCORE', strikes_key, 0, (second - STRIKE_SECONDS) * 1000)
  redis.call('EXPIRE', strikes_key, STRIKE_SECONDS)
end

-- Returns a job to its queue with `push` (RPUSH is the front), if the working set still has it.
-- A crash strikes a fresh job, which may have been running, and a struck one only if it had started.
local function give_back(working, strikes_key, field, push, crashed)
  local payload = redis.call('HGET', working, field)
  if not payload then return end
  local token, strikes, queue = parse(field)
  redis.call(push, 'queue:' .. queue, payload)
  local started = redis.call('HDEL', working, field, 'started:' .. token) == 2
  if crashed and (strikes == 0 or started) then strikes = strikes + 1 end
  if strikes > 0 then remember_strikes(strikes_key, payload, strikes) end
  return payload
end
