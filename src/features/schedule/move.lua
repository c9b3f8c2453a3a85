-- Removes entries from a sorted set, each in one step with the push that it becomes, and ends the caller's claim. An
-- entry stays if it has no push, or if a key refuses it. Returns the fate of each, which for a refusal is Redis's error.
local args = arguments [[
  CLAIMS, WITHDRAWN, QUEUES, SCHEDULE, DEAD, other_keys: declared,
  set: key, lowest?: number, highest?: number, is_unbroken: flag, is_repeat: flag, dead_since, dead_last_rank,
  moves: [{entry, score_if_it_stays, has_push: flag, writes: [{kind, target, value}]}]
]]
local claims = require 'ending/claims'
local clock = require 'store/clock'
local ending = require 'ending/ending'
local pushes = require 'push/pushes'
local obstacle = require 'schedule/obstacle'

local set, lowest, claimed, writer = args.set, args.lowest, claims.marked(), pushes.writer()
-- Stock removes an entry before client middleware runs, and we only after. So middleware that deletes a job's scheduled
-- twins deletes the job's own entry too. While no other poller can have taken an entry, one that is gone is still pushed.
-- Redis may evict a mark, so the score counts too. But for a repeat, a missing mark means that the first call landed.
local is_exclusive = args.is_unbroken and (claimed[lowest] or (not args.is_repeat and clock.ms() / 1000 < lowest))

local function carry_out(move)
  local entry = move.entry
  local fate = obstacle.of(entry, args, claimed)
  if fate and not (fate == 'gone' and is_exclusive and not claims.was_withdrawn(entry)) then return fate end
  fate = not move.has_push and 'kept' or pushes.apply(writer, move.writes)
  if fate then
    redis.call('ZADD', set, move.score_if_it_stays, entry)
  elseif not (set == KEY.SCHEDULE and writer.scheduled[entry]) then
    -- Unless middleware has put the very same entry off until later.
    redis.call('ZREM', set, entry)
    ending.end_unless_pushed(entry, set, move.writes)
  end
  return fate or 'done'
end

local fates = {}
for i = 1, #args.moves do fates[i] = carry_out(args.moves[i]) end
ending.finish()
if lowest then
  claims.unmark(lowest)
  claims.unmark(args.highest)
end
if writer.any_dead then require('store/dead_set').trim(args.dead_since, args.dead_last_rank) end
return fates
