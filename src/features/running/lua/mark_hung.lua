-- Tells whoever empties this working set which jobs are hung, so that only those are struck.
local args = arguments [[ working: key, tokens? ]]

if not args.tokens then
  redis.call('HDEL', args.working, 'hung')
elseif redis.call('HEXISTS', args.working, 'epoch') == 1 then
  redis.call('HSET', args.working, 'hung', args.tokens)
end
