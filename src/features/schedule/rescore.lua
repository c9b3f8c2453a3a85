-- Gives the entries a score, which claims them for so many ms. Returns the fate of each.
local args = arguments [[
  @only_declared_keys, CLAIMS, set: key, lowest?: number, highest?: number, score, life: number, entries: [text]
]]
local claims = require 'ending/claims'
local obstacle = require 'schedule/obstacle'

-- Renewals whose replies were lost have marked scores between the two. A caller that names no lowest has no claim yet.
local of_others = args.lowest and {} or claims.marked()
local fates, scored = {}, {}
for i, entry in ipairs(args.entries) do
  local fate = obstacle.of(entry, args, of_others)
  if not fate then scored[#scored + 1], scored[#scored + 2] = args.score, entry end
  fates[i] = fate or 'done'
end
if #scored > 0 then
  redis.call('ZADD', args.set, unpack(scored))
  claims.mark(args.score, args.life)
end
return fates
