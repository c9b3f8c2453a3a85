-- Ties the pending booking ARGV[1] to the job that has the score ARGV[2] in `schedule`. See limiter_booking.lua.
local start = redis.call('ZSCORE', KEYS[1], ARGV[1])
if start then
  redis.call('ZADD', KEYS[1], start, ARGV[1]:match('^%d+:') .. ARGV[2])
  redis.call('ZREM', KEYS[1], ARGV[1])
end
