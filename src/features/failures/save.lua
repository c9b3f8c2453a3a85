-- Keeps a selection for so many seconds, and only the newest `most` of them. It works on a full Redis too, since that
-- is when an operator must discard.
local args = arguments [[ token, value, seconds, most: number ]]

redis.call('SET', KEY.SELECTION_PREFIX .. args.token, args.value, 'EX', args.seconds)
redis.call('LREM', KEY.SELECTIONS, 0, args.token)
if redis.call('LPUSH', KEY.SELECTIONS, args.token) > args.most then
  redis.call('UNLINK', KEY.SELECTION_PREFIX .. redis.call('RPOP', KEY.SELECTIONS))
end
redis.call('EXPIRE', KEY.SELECTIONS, args.seconds)
