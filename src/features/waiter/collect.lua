-- Moves notices from a waiter's list to its numbered set, once each, and returns those after the cursor.
-- Nothing is lost with the reply: the same call returns them again.
local args = arguments [[ list: key, seen: key, cursor: number, wanted: number, life: number ]]

local list, seen, wanted = args.list, args.seen, args.wanted
local MOST_ROUNDS = 20

local count = redis.call('ZCARD', seen)
local cursor, life = math.min(args.cursor, count), math.max(args.life, redis.call('PTTL', list))
-- A repeated notice adds nothing, so a round may leave some missing that are in the list.
for _ = 1, MOST_ROUNDS do
  local missing = cursor + wanted - count
  local popped = missing > 0 and redis.call('RPOP', list, missing)
  if not popped then break end
  for _, notice in ipairs(popped) do count = count + redis.call('ZADD', seen, 'NX', count, notice) end
  redis.call('PEXPIRE', seen, life)
end
return {cursor, redis.call('ZRANGE', seen, cursor, cursor + wanted - 1)}
