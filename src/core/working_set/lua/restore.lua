-- Puts the payload ARGV[3] back under the field ARGV[2], unless the epoch ARGV[1] is closed.
if redis.call('HGET', KEYS[1], 'epoch') == ARGV[1] then redis.call('HSET', KEYS[1], ARGV[2], ARGV[3]) end
