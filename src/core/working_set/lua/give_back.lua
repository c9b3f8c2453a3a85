local MOST_STRIKES = 999

local function parse(field)
  local token, strikes, queue = field:match('^(%d+):(%d+):(.*)$')
  return token, tonumber(strikes), queue
end

local function failed(reply)
  return type(reply) == 'table' and reply.err
end

-- A queue holds only payloads, so a queued job's strikes wait in a sorted set, under the payload's digest.
-- A score is the time in seconds followed by three digits of strikes, by which `src/core/store/ageing.rs` trims old entries.
local second
local function remember_strikes(strikes_key, member, strikes)
  local is_first = not second
  second = second or math.floor(now_ms() / 1000)
  local of_twin = (tonumber(redis.pcall('ZSCORE', strikes_key, member)) or 0) % 1000
  local score = second * 1000 + math.min(math.max(strikes, of_twin), MOST_STRIKES)
  -- The job is in its queue by now, so an error here must not keep it in the working set too.
  if not failed(redis.pcall('ZADD', strikes_key, string.format('%d', score), member)) and is_first then
    -- Version 0.2.0 gave it a TTL, under which it could be evicted.
    redis.call('PERSIST', strikes_key)
  end
end

-- Puts the job that is under `field` in its queue, with `push` (RPUSH is the front) and `new_strikes` more strikes.
-- With a wait list, it goes there instead. Returns Redis's error if the queue refuses it. The caller removes the field.
local function give_back(strikes_key, field, payload, list, push, new_strikes)
  local _, strikes, queue = parse(field)
  if list then
    add_to_wait_list(open_queue(queue), list, push, {payload})
  else
    local key = push == 'RPUSH' and place_before_fetch(queue, payload) or 'queue:' .. queue
    local refusal = failed(redis.pcall(push, key, payload))
    if refusal then return refusal end
  end
  if strikes + new_strikes > 0 then
    remember_strikes(strikes_key, redis.sha1hex(payload), strikes + new_strikes)
  end
end
