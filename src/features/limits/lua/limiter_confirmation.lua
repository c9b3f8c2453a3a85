-- Ties a pending booking to the job that has this score in `schedule`. See limiter_booking.lua.
local args = arguments [[ bookings: key, booking, score ]]

local start = redis.call('ZSCORE', args.bookings, args.booking)
if start then
  redis.call('ZADD', args.bookings, start, args.booking:match('^%d+:') .. args.score)
  redis.call('ZREM', args.bookings, args.booking)
end
