-- Ends a job that has left Redis and will never reach a worker, whose settlement would do this. What else a job is part of,
-- such as a lock, a batch or a waiter, is its ties. A script that ends jobs calls `finish` last.
--
-- A tie's file has `end_job(job, from, outcome)`, `first_jid(job)`, and the key `SIGN`, which exists while any job may have that tie.
local ending = {}
-- What a job with ties costs a script, beside the one step of its removal. Each may be of another batch.
ending.STEPS = 9
-- Whoever has removed a job may be about to push it again. It is undecided until they say that they are done, or for so
-- long, after which a worker takes them for dead.
local UNDECIDED_SECONDS = 60

local ties
local function open_ties()
  if not ties then
    ties = registered 'ties'
    for i, name in ipairs(ties) do ties[i] = require(name) end
  end
  return ties
end

-- Calls the function of each tie that has it, until one returns something.
local function ask_ties(name, ...)
  for _, tie in ipairs(open_ties()) do
    local answer = tie[name] and tie[name](...)
    if answer then return answer end
  end
end

-- Nil for a job that has none of our fields, and so no ties. Parsing costs far more than a look at the text.
function ending.parse_if_tied(payload)
  if not payload:find('"oxide_', 1, true) then return end
  local is_json, job = pcall(cjson.decode, payload)
  return is_json and type(job) == 'table' and job or nil
end

function ending.may_any_be_tied()
  for _, tie in ipairs(open_ties()) do
    if redis.call('EXISTS', tie.SIGN) == 1 then return true end
  end
end

-- Most ties end with the job's death. One that can outlast it has `awaits_any_dead()`.
function ending.may_any_dead_be_tied()
  return ask_ties('awaits_any_dead')
end

-- Whether the ending of other jobs has pushed this one since the time `began`, in seconds.
function ending.was_pushed_since(began, payload)
  return ask_ties('was_pushed_since', began, payload)
end

-- A copy of a job may have a new jid, but its ties still name the first.
local function first_jid(job)
  return tostring(ask_ties('first_jid', job) or job.jid)
end

-- Apps move a job by pushing its payload again and deleting the old entry. This key names the latest such copy.
-- A tie that keeps track of the job's place hears of that deletion through `has_left(job, from)`.
function ending.copy_key(job)
  return KEY.COPY_PREFIX .. first_jid(job)
end

local function goes_on_as_copy(job)
  local key = ending.copy_key(job)
  local latest = redis.call('GET', key)
  return latest and redis.call('DEL', key) == 1 and latest ~= job.oxide_copy
end

-- To tell of more would make a clear slow, and would push all else out of the history.
local MOST_TOLD_OF_A_CLEAR, told_clears = 10000, {}

-- A key of another type is only unlinked.
local function size_of(key)
  local command = ({list = 'LLEN', zset = 'ZCARD', none = 'EXISTS'})[redis.call('TYPE', key).ok]
  return command and redis.call(command, key) or math.huge
end

-- Whether the witnesses hear of each job that is cleared from this key.
function ending.is_clear_told(key)
  if told_clears[key] == nil then
    local witnesses = require 'store/witnesses'
    told_clears[key] = witnesses.are_listening() and size_of(key) <= MOST_TOLD_OF_A_CLEAR
    if not told_clears[key] then witnesses.tell_of_untold() end
  end
  return told_clears[key]
end

-- `from` is the key that it has left. Without that, its copies end too. Its ties and the witnesses hear of the `outcome`,
-- which is by default that it is deleted from that key, or else cancelled. Returns whether it has cost `STEPS`.
function ending.end_job(payload, from, outcome, detail)
  local job = ending.parse_if_tied(payload)
  if job and from and goes_on_as_copy(job) then
    ask_ties('has_left', job, from)
    return true
  end
  outcome = outcome or from and 'deleted' or 'cancelled'
  if job then ask_ties('end_job', job, from, outcome) end
  if outcome == 'cleared' and ending.is_clear_told(from) then outcome = 'deleted' end
  -- A killed job goes on in the dead set.
  local is_told = outcome ~= 'killed' and outcome ~= 'cleared'
  return is_told and require('store/witnesses').tell(payload, outcome, detail) or job ~= nil
end

-- For a job whose place another has taken, with the same ties. Those that have `replaced(job)` stop waiting for it.
function ending.replace(payload, twin)
  local job = ending.parse_if_tied(payload)
  if job then ask_ties('replaced', job) end
  require('store/witnesses').tell(payload, 'replaced', {twin = twin})
  ending.finish()
end

-- Client middleware may stop an entry on its way from a set to its queue, and still push other jobs. So the entry ends
-- unless it is among the writes.
function ending.end_unless_pushed(entry, set, writes)
  if #writes == 0 then return ending.end_job(entry, set) end
  local job = ending.parse_if_tied(entry)
  if not job then return end
  for _, write in ipairs(writes) do
    local written = (write.kind == 'queue' or write.kind == KEY.SCHEDULE) and ending.parse_if_tied(write.value)
    if written and first_jid(written) == first_jid(job) then return end
  end
  ending.end_job(entry, set)
end

function ending.leave_undecided(payload)
  if not ending.parse_if_tied(payload) then return end
  redis.call('ZADD', KEY.UNDECIDED, string.format('%d', math.ceil(require('store/clock').seconds()) + UNDECIDED_SECONDS), payload)
end

function ending.decide(payload)
  if redis.call('ZREM', KEY.UNDECIDED, payload) == 1 then ending.end_job(payload, KEY.UNDECIDED) end
end

-- For a deletion that a copy may follow.
function ending.end_job_later(payload, from)
  local job = ending.parse_if_tied(payload)
  if not job or from == KEY.DEAD or redis.call('EXISTS', ending.copy_key(job)) == 1 then return ending.end_job(payload, from) end
  ask_ties('end_at_once', job)
  ask_ties('has_left', job, from)
  ending.leave_undecided(payload)
end

function ending.finish()
  if ties then ask_ties('finish') end
end

return ending
