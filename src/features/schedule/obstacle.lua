local obstacle = {}

-- Why a caller must leave an entry of `claim.set` alone, if so. It expects a score from `claim.lowest` to `claim.highest`,
-- either of which may be nil. Those two are its own claim, and any other score in `claimed` is someone else's.
function obstacle.of(entry, claim, claimed)
  local score, lowest, highest = tonumber(redis.call('ZSCORE', claim.set, entry)), claim.lowest, claim.highest
  if not score then return 'gone' end
  if score < (lowest or score) or score > (highest or score) then return 'rescored' end
  return claimed[score] and score ~= lowest and score ~= highest and 'claimed'
end

return obstacle
