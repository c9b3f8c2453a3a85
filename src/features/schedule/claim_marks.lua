-- An entry is claimed by giving it a score in the future, which by itself looks like any other. So the scores of open
-- claims are listed, and an operator's retry or discard leaves alone the entries that are about to be pushed.
-- So does a poller to which they look due, because its clock is ahead of the claimant's. A mark therefore lapses by
-- Redis's clock, after `life` ms.
local function mark_claim(claims, score, life)
  life = tonumber(life)
  if life <= 0 then return end
  local now = now_ms()
  redis.call('ZADD', claims, string.format('%.3f', (now + life) / 1000), string.format('%.17g', tonumber(score)))
  redis.call('ZREMRANGEBYSCORE', claims, '-inf', math.floor(now / 1000))
  if redis.call('PTTL', claims) < life then redis.call('PEXPIRE', claims, life) end
end

local function unmark_claim(claims, score)
  redis.call('ZREM', claims, string.format('%.17g', tonumber(score)))
end

local function marked_claims(claims)
  local scores = {}
  for _, score in ipairs(redis.call('ZRANGEBYSCORE', claims, now_ms() / 1000, '+inf')) do scores[tonumber(score)] = true end
  return scores
end

-- Client middleware may delete the entry that is passing it, so a claimed entry that is gone is pushed all the same.
-- Whoever else removes one must therefore say so here.
local WITHDRAWN, WITHDRAWN_SECONDS = 'oxide:v1:claims:withdrawn', 3600

local function withdraw(entry)
  redis.call('SADD', WITHDRAWN, redis.sha1hex(entry))
  redis.call('EXPIRE', WITHDRAWN, WITHDRAWN_SECONDS)
end

local function was_withdrawn(entry)
  return redis.call('SISMEMBER', WITHDRAWN, redis.sha1hex(entry)) == 1
end
