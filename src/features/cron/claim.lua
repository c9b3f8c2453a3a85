-- Claims those pending runs that no other live process has claimed, and returns them.
-- The caller's own claims are leftovers of a lost reply, since it records each run before it claims again.
local args = arguments [[ now: number, owner, file_life: number, runs: [{run, is_added: flag}] ]]
local entries = require 'cron/entries'

local now, owner = args.now, args.owner
local LONGEST_RETRY_PAUSE = 30

local claimed = {}
for _, wanted in ipairs(args.runs) do
  local run = wanted.run
  local next_try, claimant = tonumber(redis.call('ZSCORE', KEY.CRON_PENDING, run)), redis.call('HGET', KEY.CRON_CLAIMS, run)
  local due = next_try and (next_try <= now or next_try > entries.horizon(now) + LONGEST_RETRY_PAUSE)
  local gives_way = wanted.is_added and entries.is_in_live_file(entries.load(run:match('^%d+:(.*)$')), now, args.file_life)
  if due and not gives_way and (not claimant or claimant == owner or not redis.call('ZSCORE', KEY.LEASES, claimant)) then
    redis.call('HSET', KEY.CRON_CLAIMS, run, owner)
    claimed[#claimed + 1] = run
  end
end
return claimed
