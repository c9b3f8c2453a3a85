-- A queue has only payloads, so a queued job's strikes wait in a sorted set, under the payload's digest.
-- A score is the time in seconds followed by three digits of strikes, by which `upkeep.rs` trims old entries.
local strikes = {}
local MOST = 999
local is_persisted

function strikes.remember(payload, count)
  local member = redis.sha1hex(payload)
  local of_twin = (tonumber(redis.pcall('ZSCORE', KEY.STRIKES, member)) or 0) % 1000
  local score = math.floor(require('store/clock').seconds()) * 1000 + math.min(math.max(count, of_twin), MOST)
  -- The job is in its queue by now, so an error here must not keep it in the working set too.
  if tonumber(redis.pcall('ZADD', KEY.STRIKES, string.format('%d', score), member)) and not is_persisted then
    -- Version 0.2.0 gave it a TTL, under which it could be evicted.
    is_persisted = redis.call('PERSIST', KEY.STRIKES)
  end
end

-- Removes the strikes of these payloads, and returns them by position. Version 0.1 filed them under the whole payload.
function strikes.take(payloads)
  local members, found = {}, {}
  for i = 1, #payloads do members[2 * i - 1], members[2 * i] = payloads[i], redis.sha1hex(payloads[i]) end
  for m, score in ipairs(redis.pcall('ZMSCORE', KEY.STRIKES, unpack(members))) do
    if score and redis.call('ZREM', KEY.STRIKES, members[m]) == 1 then
      local i = math.ceil(m / 2)
      found[i] = math.max(found[i] or 0, math.floor(tonumber(score) % 1000))
    end
  end
  return found
end

return strikes
