-- Frees the slot ARGV[1], and wakes one caller that is blocked on KEYS[2].
if redis.call('ZREM', KEYS[1], ARGV[1] .. ':1') == 1 then
  redis.call('LPUSH', KEYS[2], 1)
  redis.call('LTRIM', KEYS[2], 0, 9)
  redis.call('PEXPIRE', KEYS[2], 1000)
end
