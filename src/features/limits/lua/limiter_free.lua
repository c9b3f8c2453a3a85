-- Frees a concurrent limiter's slot, and wakes one caller that is blocked on the list `freed`.
local args = arguments [[ slots: key, freed: key, token ]]

if redis.call('ZREM', args.slots, args.token .. ':1') == 1 then
  redis.call('LPUSH', args.freed, 1)
  redis.call('LTRIM', args.freed, 0, 9)
  redis.call('PEXPIRE', args.freed, 1000)
end
