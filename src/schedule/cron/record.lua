-- Closes the run ARGV[4], or frees the caller's claim on it until the time ARGV[5].
local owner, run, next_try = ARGV[3], ARGV[4], ARGV[5]

if not next_try then
  close_run(run)
elseif redis.call('HGET', claims, run) == owner then
  redis.call('HDEL', claims, run)
  redis.call('ZADD', pending, 'XX', next_try, run)
end
