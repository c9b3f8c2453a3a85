-- Pushes a notice onto a waiter's list, which then lives for so many ms.
local args = arguments [[ list: key, notice, life ]]

redis.call('LPUSH', args.list, args.notice)
redis.call('PEXPIRE', args.list, args.life)
