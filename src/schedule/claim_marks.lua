-- An entry is claimed by giving it a score in the future, which by itself looks like any other. So the scores of open
-- claims are listed, and an operator's retry or discard leaves alone the entries that are about to be pushed.
local function mark_claim(claims, score)
  local life = math.ceil(tonumber(score) * 1000 - now_ms())
  if life <= 0 then return end
  redis.call('ZADD', claims, score, score)
  redis.call('ZREMRANGEBYSCORE', claims, '-inf', math.floor(now_ms() / 1000))
  if redis.call('PTTL', claims) < life then redis.call('PEXPIRE', claims, life) end
end

local function unmark_claim(claims, score)
  redis.call('ZREMRANGEBYSCORE', claims, score, score)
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
