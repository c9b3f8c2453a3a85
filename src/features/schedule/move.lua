-- Removes entries from a sorted set, each in one step with the push that it becomes, and ends the caller's claim.
-- ARGV[7..] are an entry, the score that it gets if it stays, whether it has a push, and that push, again and again.
-- It stays if it has none, or if a key refuses it. Returns the fate of each, which for a refusal is Redis's error.
local set, lowest, highest = KEYS[1], tonumber(ARGV[1]), tonumber(ARGV[2])
local is_unbroken, is_repeat, dead_since, dead_last_rank = ARGV[3] == '1', ARGV[4] == '1', ARGV[5], ARGV[6]
local claimed = marked_claims(KEYS[2])
-- Stock removes an entry before client middleware runs, and we only after. So middleware that deletes a job's scheduled
-- twins deletes the job's own entry too. While no other poller can have taken an entry, one that is gone is still pushed.
-- Redis may evict a mark, so the score counts too. But for a repeat, a missing mark means that the first call landed.
local is_exclusive = is_unbroken and (claimed[lowest] or (not is_repeat and now_ms() / 1000 < lowest))

local function move(entry, score_if_it_stays, has_push, push_at)
  local fate = obstacle(set, entry, lowest, highest, claimed)
  if fate and not (fate == 'gone' and is_exclusive and not was_withdrawn(entry)) then return fate end
  fate = not has_push and 'kept' or apply_push(push_at)
  if fate then
    redis.call('ZADD', set, score_if_it_stays, entry)
  elseif not (set == 'schedule' and scheduled[entry]) then
    -- Unless middleware has put the very same entry off until later.
    redis.call('ZREM', set, entry)
    end_unless_pushed(entry, set, push_at)
  end
  return fate or 'done'
end

local fates, i = {}, 7
while i <= #ARGV do
  fates[#fates + 1] = move(ARGV[i], ARGV[i + 1], ARGV[i + 2] == '1', i + 3)
  i = position_after_push(i + 3)
end
finish_batches()
if lowest then
  unmark_claim(KEYS[2], lowest)
  unmark_claim(KEYS[2], highest)
end
if any_dead then trim_dead_set('dead', dead_since, dead_last_rank) end
return fates
