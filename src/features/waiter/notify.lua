-- Pushes ARGV[2] onto a waiter's list, which then lives for ARGV[1] milliseconds.
redis.call('LPUSH', KEYS[1], ARGV[2])
redis.call('PEXPIRE', KEYS[1], ARGV[1])
