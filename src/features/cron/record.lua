-- Closes a run in one step with its push. A run that a peer has closed meanwhile is not pushed again. If its push has
-- `raised` an error, or a key refuses it, it frees the caller's claim until the time `next_try`. With neither a push nor
-- an error, the app has stopped the job. Returns Redis's error for a refused push, and {jid, the jid of the lock's owner}
-- for each duplicate that was dropped.
local args = arguments [[ owner, run, next_try, raised?, is_pushed: flag, writes?: [{kind, target, value}] ]]
local entries = require 'cron/entries'
local pushes = require 'push/pushes'

local run, writer = args.run, pushes.writer()

if not redis.call('ZSCORE', KEY.CRON_PENDING, run) then return {false, {}} end
local name = run:match('^%d+:(.*)$')
local stored = entries.load(name)
local entry = stored or {}
local refusal = pushes.apply(writer, args.writes) or false
entry.error = args.raised or refusal or nil
local only_duplicates = #writer.duplicates > 0 and #writer.duplicates == pushes.count(args.writes)

if entry.error then
  if redis.call('HGET', KEY.CRON_CLAIMS, run) == args.owner then
    redis.call('HDEL', KEY.CRON_CLAIMS, run)
    redis.call('ZADD', KEY.CRON_PENDING, 'XX', args.next_try, run)
  end
elseif args.is_pushed and not only_duplicates then
  entry.pushed = math.max(entry.pushed or 0, entries.occurrence_of(run))
  entries.close_run(run)
else
  entries.drop_run(entry, run)
end
if stored then entries.save(name, entry) end
return {refusal, writer.duplicates}
