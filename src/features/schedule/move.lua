-- Removes entries from a sorted set, each in one step with the push that it becomes.
-- ARGV[6..] are pairs of an entry and a push. An entry that its push's key refuses is postponed.
-- Returns Redis's error for one of those.
local set = KEYS[1]
local highest_score, postponed_until, dead_since, dead_last_rank = tonumber(ARGV[1]), unpack(ARGV, 3, 5)
-- Stock removes an entry before client middleware runs, and we only after. So middleware that deletes a job's scheduled
-- twins deletes the job's own entry too. While no other poller can have taken an entry, one that is gone is still pushed.
local claimed, exclusive_until = marked_claims(KEYS[2]), tonumber(ARGV[2])
local is_exclusive = claimed[exclusive_until] or now_ms() / 1000 < exclusive_until

local function is_ours(score)
  return score <= highest_score and (not claimed[score] or score == highest_score or score == exclusive_until)
end

local last_refusal, i = false, 6
while i <= #ARGV do
  local entry = ARGV[i]
  -- Another poller may have taken or postponed it since it was read.
  local score = redis.call('ZSCORE', set, entry)
  if (score and is_ours(tonumber(score))) or (not score and is_exclusive and not was_withdrawn(entry)) then
    local refusal = apply_push(i + 1)
    if refusal then
      redis.call('ZADD', set, postponed_until, entry)
    elseif not (set == 'schedule' and scheduled[entry]) then
      -- Unless middleware has put the very same entry off until later.
      redis.call('ZREM', set, entry)
      end_unless_pushed(entry, set, i + 1)
    end
    last_refusal = refusal or last_refusal
  end
  i = position_after_push(i + 1)
end
finish_batches()
unmark_claim(KEYS[2], ARGV[1])
if any_dead then trim_dead_set('dead', dead_since, dead_last_rank) end
return last_refusal
