-- Takes, renews or (with a term of 0 ms) leaves an elected role, unless another process has it.
local args = arguments [[ @only_declared_keys, role: key, owner, term ]]

if (redis.call('GET', args.role) or args.owner) ~= args.owner then return 0 end
if args.term == '0' then
  redis.call('DEL', args.role)
else
  redis.call('SET', args.role, args.owner, 'PX', args.term)
end
return 1
