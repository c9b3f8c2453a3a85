-- Gives a life in ms to the lock of a job that is in no working set. Returns 1 for an expired job that is spared.
local args = arguments [[ @refused_when_full, lock, life, is_starting?: flag, expired_at?: number ]]
local locks = require 'unique/locks'

local lock, life = args.lock, args.life
if args.is_starting then
  -- Another gem's fetcher took the job, so it gets no turn. But a late push must know that it has started.
  local turn = locks.turn_key(lock)
  if redis.call('HEXISTS', turn, 'working') == 0 then
    redis.call('HSET', turn, 'holder', select(2, locks.parts(lock)) or '')
    redis.call('PEXPIRE', turn, life)
  end
  return 0
end

-- A job that is past its deadline is spared if a push that was dropped for it is not.
-- This is one script with the lock's end, so that no push is dropped between the two.
if args.expired_at and (tonumber(redis.call('GET', KEY.UNIQUE_DEADLINE_PREFIX .. lock)) or 0) >= args.expired_at then return 1 end
locks.change(lock, life)
return 0
