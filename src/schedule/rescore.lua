-- Gives the score ARGV[3] to those of ARGV[4..] whose score is within ARGV[1..2], or removes them if it is empty.
-- Returns them.
local set, lowest, highest, score = KEYS[1], tonumber(ARGV[1]), tonumber(ARGV[2]), ARGV[3]

local changed = {}
for i = 4, #ARGV do
  local current = tonumber(redis.call('ZSCORE', set, ARGV[i]))
  if current and current >= lowest and current <= highest then
    if score == '' then redis.call('ZREM', set, ARGV[i]) else redis.call('ZADD', set, score, ARGV[i]) end
    changed[#changed + 1] = ARGV[i]
  end
end
return changed
