-- Adds fields to a process's rules, unless its keys have been removed: nothing would then remove this one.
local rules, working = KEYS[1], KEYS[2]
if redis.call('HEXISTS', working, 'epoch') == 1 then redis.call('HSET', rules, unpack(ARGV)) end
