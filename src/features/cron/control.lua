-- Does an operator's action to an entry. Returns its outcome, how many runs it dropped, and
-- the versions of the file that have the entry. Returns nothing if there is no such entry.
local args = arguments [[ now: number, name, action, form?, requests_seen?: number ]]
local entries = require 'cron/entries'

local now, name = args.now, args.name
-- A request this soon after another is taken for the same one. The second click of a double click sends the same form
-- again, or lands on the page that the first has led to. A form of an older page is always a new request.
local REPEAT_SECONDS = {command = 5, same_form = 15, next_page = 1.5, older_page = 0}

local entry = entries.load(name)
if not entry then return false end
local second, waiting, actions = math.floor(now), entries.pending_runs(name), {}

function actions.disable()
  local was_disabled = redis.call('ZSCORE', KEY.CRON_DISABLED, name)
  for _, run in ipairs(waiting) do entries.drop_run(entry, run) end
  redis.call('ZADD', KEY.CRON_DISABLED, second, name)
  return was_disabled and 'already_disabled' or 'disabled', #waiting
end

function actions.enable()
  local was_disabled = redis.call('ZREM', KEY.CRON_DISABLED, name) == 1
  -- Redis's clock can step back, as in a failover, so an occurrence that is still to come may have run.
  if was_disabled then entry.last = math.max(second, entry.ran or 0) end
  if not cjson.decode(entry.timing).enabled then return 'disabled_by_file' end
  return was_disabled and 'enabled' or 'already_enabled'
end

function actions.run()
  local requests = entry.requests or 0
  local source = not args.form and 'command' or args.form == entry.form and 'same_form'
    or args.requests_seen == requests and 'next_page' or 'older_page'
  local repeated = math.abs(now - (entry.requested_at or 0)) < REPEAT_SECONDS[source]
  if repeated then return waiting[1] and 'already_waiting' or 'already_run' end

  entry.requests, entry.requested_at, entry.form = requests + 1, now, args.form
  if waiting[1] then
    entry.requested = entries.occurrence_of(waiting[1])
    return 'already_waiting'
  end
  entry.requested, entry.error = second, nil
  redis.call('ZADD', KEY.CRON_PENDING, 0, string.format('%d:%s', second, name))
  return 'requested'
end

local outcome, dropped = actions[args.action]()
entries.save(name, entry)
return {outcome, dropped or 0, {entry.file, unpack(entry.also_in or {})}}
