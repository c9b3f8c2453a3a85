-- Adds a record to the head of a list that keeps so many records for so many seconds.
local args = arguments [[ list: key, record, kept: number, seconds ]]

redis.call('LPUSH', args.list, args.record)
redis.call('LTRIM', args.list, 0, args.kept - 1)
redis.call('EXPIRE', args.list, args.seconds)
