-- Returns whether more may be due, and the entries whose score is at most `now`: no more than `most` of them, ending
-- with the one that passes the `budget` of bytes. It passes over those that others have claimed.
local args = arguments [[
  @only_declared_keys, CLAIMS, set: key, now, most: number, budget: number,
  -- With these it also claims them for so many ms, by giving them that score.
  claimed_until?, life?: number
]]
local claims = require 'ending/claims'

local set, now, most, budget, claimed_until = args.set, args.now, args.most, args.budget, args.claimed_until
-- Sizes show only after reading, so reading goes in small steps, and the first entry shows how many of its size fit.
local LONGEST_STEP = 8

local claimed, lowest, offset = claims.marked(), '-inf', 0
local entries, exhausted, step, largest = {}, false, 1, 1
while not exhausted and #entries < most and budget > 0 do
  local found = redis.call('ZRANGEBYSCORE', set, lowest, now, 'WITHSCORES', 'LIMIT', offset, math.min(step, most - #entries))
  exhausted = #found == 0
  for i = 1, #found, 2 do
    local entry, score = found[i], tonumber(found[i + 1])
    if budget <= 0 then break end
    if claimed[score] then
      lowest, offset = string.format('(%.17g', score), 0
      break
    end
    offset = offset + 1
    entries[#entries + 1], budget, largest = entry, budget - #entry, math.max(largest, #entry)
  end
  step = math.min(LONGEST_STEP, math.ceil(budget / largest))
end

if claimed_until and #entries > 0 then
  local scored = {}
  for i, entry in ipairs(entries) do scored[2 * i - 1], scored[2 * i] = claimed_until, entry end
  redis.call('ZADD', set, unpack(scored))
  claims.mark(claimed_until, args.life)
end
return {exhausted and 0 or 1, entries}
