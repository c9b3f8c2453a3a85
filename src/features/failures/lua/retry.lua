-- Replaces entries with their pushes, and ends the caller's claim. ARGV[2..] are an entry, its score before the claim
-- and a push, again and again. An entry whose push is empty or refused stays. The verdict of a refusal is Redis's error.
local i = 2
while i <= #ARGV do
  local entry, score, is_pushed = ARGV[i], ARGV[i + 1], ARGV[i + 2] ~= '0'
  local verdict = obstacle(entry)
  if not verdict then
    local refusal = apply_push(i + 2)
    if is_pushed and not refusal then
      redis.call('ZREM', set, entry)
      end_unless_pushed(entry, set, i + 2)
    elseif own_claim then
      redis.call('ZADD', set, score, entry)
    end
    verdict = refusal or (is_pushed and 'done' or 'kept')
  end
  verdicts[#verdicts + 1] = verdict
  i = position_after_push(i + 2)
end
finish_batches()
-- So that this script, sent again after a lost reply, finds its entries gone.
if own_claim then unmark_claim(claims, ARGV[1]) end
return verdicts
