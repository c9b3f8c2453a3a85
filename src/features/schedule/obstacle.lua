-- Why a caller must leave an entry of `set` alone, if so. It expects a score from `lowest` to `highest`, either of which
-- may be nil. Those two are its own claim, and any other score in `claimed` is someone else's.
local function obstacle(set, entry, lowest, highest, claimed)
  local score = tonumber(redis.call('ZSCORE', set, entry))
  if not score then return 'gone' end
  if score < (lowest or score) or score > (highest or score) then return 'rescored' end
  return claimed[score] and score ~= lowest and score ~= highest and 'claimed'
end
