-- Takes, renews or (with a term of 0) leaves a seat, unless another process has it.
local seat, owner, term = KEYS[1], ARGV[1], ARGV[2]

if (redis.call('GET', seat) or owner) ~= owner then return 0 end
if term == '0' then
  redis.call('DEL', seat)
else
  redis.call('SET', seat, owner, 'PX', term)
end
return 1
