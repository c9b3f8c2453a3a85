-- Returns whether more may be due, and the entries whose score is at most ARGV[1]: no more than ARGV[2] of them, ending
-- with the one that passes ARGV[3] bytes. With ARGV[4], it also claims them for ARGV[5] ms, by giving them that
-- score. It passes over those that others have claimed.
local set, now, most, budget, claimed_until = KEYS[1], ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), ARGV[4]
-- Sizes show only after reading, so reading goes in small steps, and the first entry shows how many of its size fit.
local LONGEST_STEP = 8

local claimed, lowest, offset = marked_claims(KEYS[2]), '-inf', 0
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
  mark_claim(KEYS[2], claimed_until, ARGV[5])
end
return {exhausted and 0 or 1, entries}
