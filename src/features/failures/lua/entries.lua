-- What the scripts that take entries out of the retry or dead set share. Each returns a verdict for every entry.
-- ARGV[1] is the score of the caller's own claim on them, or empty.
local set, claims, own_claim = KEYS[1], KEYS[2], tonumber(ARGV[1])
local claimed_scores = marked_claims(claims)
local verdicts = {}

-- Why the entry must be left alone, if so.
local function obstacle(entry)
  local score = tonumber(redis.call('ZSCORE', set, entry))
  if own_claim then
    -- Middleware that deletes a job's twins deletes its own entry too. While the claim stands, no poller has taken it.
    return not (score == own_claim or (not score and claimed_scores[own_claim] and not was_withdrawn(entry))) and 'gone'
  end
  return (not score and 'gone') or (claimed_scores[score] and 'held')
end
