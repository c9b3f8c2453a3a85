-- Gives the score ARGV[3] to those of ARGV[5..] whose score is within ARGV[1..2], which claims them for ARGV[4] ms, and
-- returns them.
local set, lowest, highest, score = KEYS[1], tonumber(ARGV[1]), tonumber(ARGV[2]), ARGV[3]

-- A caller that names no lowest score has no claim on them yet.
local of_others = lowest == -math.huge and marked_claims(KEYS[2]) or {}
local changed = {}
for i = 5, #ARGV do
  local current = tonumber(redis.call('ZSCORE', set, ARGV[i]))
  if current and current >= lowest and current <= highest and not of_others[current] then
    redis.call('ZADD', set, score, ARGV[i])
    changed[#changed + 1] = ARGV[i]
  end
end
if #changed > 0 then mark_claim(KEYS[2], score, ARGV[4]) end
return changed
