-- Tells whoever empties this working set which jobs are hung, so that only those are struck. ARGV[1] is their tokens.
local working, tokens = KEYS[1], ARGV[1]
if tokens == '' then
  redis.call('HDEL', working, 'hung')
elseif redis.call('HEXISTS', working, 'epoch') == 1 then
  redis.call('HSET', working, 'hung', tokens)
end
