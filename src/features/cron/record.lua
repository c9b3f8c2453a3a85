-- Closes the run ARGV[4] in one step with its push, which begins at ARGV[7]. A run that a peer has closed meanwhile is
-- not pushed again. If its push raised the error ARGV[6], or a key refuses it, it frees the caller's claim until the
-- time ARGV[5]. With neither a push nor an error, the app has stopped the job. Returns Redis's error for a refused push,
-- and {jid, the holder's jid} for each duplicate that was dropped.
local owner, run, next_try, has_push = ARGV[3], ARGV[4], ARGV[5], ARGV[7] ~= nil
local raised = ARGV[6] ~= '' and ARGV[6]

if not redis.call('ZSCORE', pending, run) then return {false, {}} end
local name = run:match('^%d+:(.*)$')
local stored = load(name)
local entry = stored or {}
local refusal = has_push and apply_push(7) or false
entry.error = raised or refusal or nil
-- A unique job is two writes: its lock and itself.
local only_duplicates = #duplicates > 0 and 2 * #duplicates == tonumber(ARGV[7])

if entry.error then
  if redis.call('HGET', claims, run) == owner then
    redis.call('HDEL', claims, run)
    redis.call('ZADD', pending, 'XX', next_try, run)
  end
elseif has_push and not only_duplicates then
  entry.pushed = math.max(entry.pushed or 0, occurrence_of(run))
  close_run(run)
else
  drop_run(entry, run)
end
if stored then save(name, entry) end
return {refusal, duplicates}
