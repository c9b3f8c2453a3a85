-- Closes the run ARGV[4] in one step with its push, which begins at ARGV[6]. A run that a peer has closed meanwhile is
-- not pushed again. Without a push, or if a key refuses it, it frees the caller's claim until the time ARGV[5].
-- Returns Redis's error for a refused push.
local owner, run, next_try, has_push = ARGV[3], ARGV[4], ARGV[5], ARGV[6] ~= nil

if not redis.call('ZSCORE', pending, run) then return false end
local refusal = has_push and apply_push(6) or false
if has_push and not refusal then
  close_run(run)
elseif redis.call('HGET', claims, run) == owner then
  redis.call('HDEL', claims, run)
  redis.call('ZADD', pending, 'XX', next_try, run)
end
return refusal
