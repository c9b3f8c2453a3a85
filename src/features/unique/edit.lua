-- What Ruby does to the lock ARGV[2] of a job that is in no working set. ARGV[3] is a life, in ms.
local action, lock, life, detail = unpack(ARGV)

if action == 'start' then
  -- Another gem's fetcher took the job, so it gets no turn. But a late push must know that it has started.
  local turn = beside_lock(lock, 'turn')
  if detail == '1' then
    change_lock(lock, '0')
  elseif redis.call('HEXISTS', turn, 'working') == 0 then
    redis.call('HSET', turn, 'holder', select(2, lock_parts(lock)) or '')
    redis.call('PEXPIRE', turn, life)
  end
  return 0
end

-- The job is past its deadline at the time `detail`, in ms. It is spared if a push that was dropped for it is not.
-- This is one script with the lock's end, so that no push is dropped between the two.
if action == 'expire' and (tonumber(redis.call('GET', beside_lock(lock, 'deadline'))) or 0) >= tonumber(detail) then return 1 end
change_lock(lock, life)
return 0
