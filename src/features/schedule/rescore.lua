-- Gives the score ARGV[3] to the entries in ARGV[5..], which claims them for ARGV[4] ms. Returns the fate of each.
local set, lowest, highest, score = KEYS[1], tonumber(ARGV[1]), tonumber(ARGV[2]), ARGV[3]

-- Renewals whose replies were lost have marked scores between the two. A caller that names no lowest has no claim yet.
local of_others = lowest and {} or marked_claims(KEYS[2])
local fates, scored = {}, {}
for i = 5, #ARGV do
  local fate = obstacle(set, ARGV[i], lowest, highest, of_others)
  if not fate then scored[#scored + 1], scored[#scored + 2] = score, ARGV[i] end
  fates[#fates + 1] = fate or 'done'
end
if #scored > 0 then
  redis.call('ZADD', set, unpack(scored))
  mark_claim(KEYS[2], score, ARGV[4])
end
return fates
