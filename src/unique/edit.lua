-- Gives the lock ARGV[2] of a job that is not running the life ARGV[3], in ms. That is all for the action 'change'.
-- For 'expire', the job is past its deadline at the time ARGV[4], in ms. Returns 1, and leaves the lock, if a push that
-- was dropped for the job is not. In one script, so that no push is dropped between the answer and the lock's end.
local action, lock, life, now = unpack(ARGV)
if action == 'expire' and (tonumber(redis.call('GET', beside_lock(lock, 'deadline'))) or 0) >= tonumber(now) then return 1 end
change_lock(lock, life)
return 0
