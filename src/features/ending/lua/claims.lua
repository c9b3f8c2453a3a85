-- An entry is claimed by giving it a score in the future, which by itself looks like any other. So the scores of open
-- claims are listed, and an operator's retry or discard leaves alone the entries that are about to be pushed.
-- So does a poller to which they look due, because its clock is ahead of the claimant's. A mark therefore lapses by
-- Redis's clock, after `life` ms.
local clock = require 'store/clock'

local claims = {}

function claims.mark(score, life)
  if life <= 0 then return end
  local now = clock.ms()
  redis.call('ZADD', KEY.CLAIMS, string.format('%.3f', (now + life) / 1000), string.format('%.17g', tonumber(score)))
  redis.call('ZREMRANGEBYSCORE', KEY.CLAIMS, '-inf', math.floor(now / 1000))
  if redis.call('PTTL', KEY.CLAIMS) < life then redis.call('PEXPIRE', KEY.CLAIMS, life) end
end

function claims.unmark(score)
  redis.call('ZREM', KEY.CLAIMS, string.format('%.17g', tonumber(score)))
end

function claims.marked()
  local scores = {}
  for _, score in ipairs(redis.call('ZRANGEBYSCORE', KEY.CLAIMS, clock.ms() / 1000, '+inf')) do scores[tonumber(score)] = true end
  return scores
end

-- Client middleware may delete the entry that is passing it, so a claimed entry that is gone is pushed all the same.
-- Whoever else removes one must therefore say so here.
local WITHDRAWN_SECONDS = 3600

function claims.withdraw(entry)
  redis.call('SADD', KEY.WITHDRAWN, redis.sha1hex(entry))
  redis.call('EXPIRE', KEY.WITHDRAWN, WITHDRAWN_SECONDS)
end

function claims.was_withdrawn(entry)
  return redis.call('SISMEMBER', KEY.WITHDRAWN, redis.sha1hex(entry)) == 1
end

return claims
