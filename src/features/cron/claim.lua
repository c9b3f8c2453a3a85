-- Claims those pending runs that no other live process holds, and returns them. ARGV[5..] are pairs of a run and
-- whether the caller's entry for it is an added one.
-- The caller's own claims are leftovers of a lost reply, since it records each run before it claims again.
local leases, owner, file_life = KEYS[9], ARGV[3], tonumber(ARGV[4])
local LONGEST_RETRY_PAUSE = 30

local claimed = {}
for i = 5, #ARGV, 2 do
  local run = ARGV[i]
  local next_try, holder = tonumber(redis.call('ZSCORE', pending, run)), redis.call('HGET', claims, run)
  local due = next_try and (next_try <= now or next_try > horizon + LONGEST_RETRY_PAUSE)
  local gives_way = ARGV[i + 1] == '1' and is_in_live_file(load(run:match('^%d+:(.*)$')), file_life)
  if due and not gives_way and (not holder or holder == owner or not redis.call('ZSCORE', leases, holder)) then
    redis.call('HSET', claims, run, owner)
    claimed[#claimed + 1] = run
  end
end
return claimed
