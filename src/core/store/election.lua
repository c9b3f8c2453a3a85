-- Takes, renews or (with a term of 0) leaves an elected role, unless another process has it.
local key, owner, term = KEYS[1], ARGV[1], ARGV[2]

if (redis.call('GET', key) or owner) ~= owner then return 0 end
if term == '0' then
  redis.call('DEL', key)
else
  redis.call('SET', key, owner, 'PX', term)
end
return 1
