-- Claims the entries in ARGV[3..] for ARGV[2] ms. Returns the verdicts and the claim's score.
local time = redis.call('TIME')
local score = string.format('%.6f', time[1] + time[2] / 1e6 + ARGV[2] / 1000)
local scored = {}
for i = 3, #ARGV do
  local verdict = obstacle(ARGV[i])
  if not verdict then scored[#scored + 1], scored[#scored + 2] = score, ARGV[i] end
  verdicts[#verdicts + 1] = verdict or 'done'
end
if #scored > 0 then redis.call('ZADD', set, unpack(scored)) end
mark_claim(claims, score, ARGV[2])
return {verdicts, score}
