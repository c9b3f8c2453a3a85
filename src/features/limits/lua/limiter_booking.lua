-- Books a time for a job that a rate has refused, so that the refused jobs do not all come back at once: no sooner than
-- `wait` ms from now, and with `length` ms to itself. Returns the milliseconds until then, and the booking.
--
-- A booking is scored by its time. It is "length:pending:deadline:token" until its job is scheduled, and then
-- "length:score", with the job's score in `schedule`. A job can be deleted by any client, so nothing tells us of that.
-- Instead, a booking whose score is gone from `schedule` is vacant, and the next refused job gets it.
local args = arguments [[ SCHEDULE, bookings: key, wait: number, length: number, token ]]
local clock = require 'store/clock'
local slots = require 'limits/slots'
local integer = require('store/values').integer

local bookings, earliest, length, token = args.bookings, clock.ms() + args.wait, args.length, args.token
local PENDING_MS, MOST_REPLACED = 30000, 200

local function booking_at(rank)
  local member, start = unpack(redis.call('ZRANGE', bookings, rank, rank, 'WITHSCORES'))
  if not member then return end
  local its_length, proof = member:match('^(%d+):(.*)$')
  return {member = member, start = tonumber(start), ends = tonumber(start) + tonumber(its_length), proof = proof}
end

local function is_vacant(booking)
  local deadline = tonumber(booking.proof:match('^pending:(%d+)'))
  if deadline then return deadline < clock.ms() end
  return redis.call('ZCOUNT', KEY.SCHEDULE, booking.proof, booking.proof) == 0
end

-- Looks ever further ahead, and then back for where the gap begins. It can miss a small gap, but not one at the end.
local function vacant_rank(first, last)
  local taken, rank, step = first - 1, first, 1
  while rank <= last and not is_vacant(booking_at(rank)) do
    taken, rank, step = rank, rank == last and last + 1 or math.min(rank + step, last), step * 2
  end
  if rank > last then return end
  while rank - taken > 1 do
    local middle = math.floor((taken + rank) / 2)
    if is_vacant(booking_at(middle)) then rank = middle else taken = middle end
  end
  return rank
end

-- Removes the vacant bookings that the new one covers, and keeps what is left of the last.
local function replace(rank, ends)
  for _ = 1, MOST_REPLACED do
    local booking = booking_at(rank)
    if not booking or booking.start >= ends or not is_vacant(booking) then return end
    redis.call('ZREM', bookings, booking.member)
    if booking.ends - ends >= length then
      return redis.call('ZADD', bookings, integer(ends), integer(booking.ends - ends) .. ':pending:0:' .. token)
    end
  end
end

slots.count(bookings)
local rank = vacant_rank(redis.call('ZCOUNT', bookings, '-inf', integer(earliest - length)), redis.call('ZCARD', bookings) - 1)
local found = booking_at(rank or -1)
local start = math.max(earliest, found and (rank and found.start or found.ends) or 0)
if rank then replace(rank, found.start + length) end

local booking = string.format('%d:pending:%d:', length, clock.ms() + PENDING_MS) .. token
redis.call('ZADD', bookings, integer(start), booking)
slots.expire_with_last_slot(bookings)
return {start - clock.ms(), booking}
