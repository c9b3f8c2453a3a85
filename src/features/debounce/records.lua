-- Equal debounced jobs share one record, a hash. A job carries its mark, "digest:jid", whose digest names the record.
-- The mark of a job that was pushed for a set time has no jid: it only takes turns.
--
--   latest, asked, deadline   The jid of the last push, the time at which its quiet ends, and the latest that it may be due
--   entry, score              That job as the scheduled set has it
--   state                     Whether it is 'new', is 'behind' a twin that runs, is 'next' after that, or has 'started'
--   working, field            The place in a working set of the twin that has the turn
--   begun                     The jid of the twin that started last, until that has ended for good
--   overtaken:<jid>           That twin had begun when a later one started, so it must not run again
--   jobs                      How many twins have yet to end. The record goes with the last.
local records = {}

-- The record's key and the job's jid.
function records.parts(mark)
  local digest, jid = mark:match('^(%x*):?(.*)$')
  return KEY.DEBOUNCE_PREFIX .. digest, jid
end

-- An entry with another score has been claimed by a scheduler, which may yet push it, or moved by the app.
function records.is_waiting(entry, score)
  return entry and tonumber(redis.call('ZSCORE', KEY.SCHEDULE, entry)) == tonumber(score)
end

function records.keep_for(key, seconds)
  if redis.call('TTL', key) < tonumber(seconds) then redis.call('EXPIRE', key, seconds) end
end

return records
