-- How far a batch has come. Its jobs, callbacks and steps are members of sets until they succeed, so a job that runs
-- twice changes nothing the second time. A step is a child, or a `jobs` block that is still filling.
local batches = require 'batch/batches'
local clock = require 'store/clock'
local events = require 'batch/events'

local progress = {}
local UNRUN, RETRYING, DEAD, SUCCEEDED = batches.UNRUN, batches.RETRYING, batches.DEAD, batches.SUCCEEDED

function progress.lowest_state(batch, ending)
  return tonumber(redis.call('ZRANGE', batches.key(batch.bid, ending), 0, 0, 'WITHSCORES')[2]) or SUCCEEDED
end

local function state_of_work(batch)
  if redis.call('EXISTS', batches.key(batch.bid, KEY.UNRUN_ENDING)) == 1 or batches.has_lost_members(batch) then return UNRUN end
  return math.min(progress.lowest_state(batch, KEY.FAILED_ENDING), progress.lowest_state(batch, KEY.STEPS_ENDING))
end

-- A callback's retries may take weeks, and in a cancelled tree it can add no work. So nothing there waits for them.
local function state_of_callbacks(batch)
  local state = progress.lowest_state(batch, KEY.CALLBACKS_ENDING)
  if state ~= RETRYING then return state end
  -- A child that had succeeded is not cancelled itself.
  local parent = batches.find(batch.parent)
  return (batch.cancelled or parent and parent.cancelled) and DEAD or RETRYING
end

-- Each event waits until the callbacks of those before it have ended, since those may add work.
local function fire_due_events(batch, state)
  local function callbacks_have_ended() return state_of_callbacks(batch) >= DEAD end
  if state >= RETRYING and not batch.unfilled then events.fire(batch, 'complete') end
  if state == SUCCEEDED and not batch.unfilled and callbacks_have_ended() then events.fire_success(batch) end
  if state >= DEAD and callbacks_have_ended() then events.fire_finish(batch) end
end

local function start_lingering(batch)
  local expires_at = clock.seconds() + tonumber(redis.call('HGET', batch.key, 'linger'))
  batch.expires_at, batch.expiry_changed = expires_at, true
end

-- False if the parent had that state for it already.
function progress.set_step(parent, step, state)
  local steps = batches.key(parent.bid, KEY.STEPS_ENDING)
  if state == SUCCEEDED then return batches.count_members(parent, -redis.call('ZREM', steps, step)) < 0 end
  return redis.call('ZADD', steps, 'XX', 'CH', state, step) == 1
end

-- To its parent, a batch is as far as the least of its jobs, steps and callbacks.
local function advance(batch)
  while batch do
    local state = state_of_work(batch)
    if state >= DEAD and batch.cancelled then redis.call('ZREM', KEY.CANCELLED_BATCHES, batch.bid) end
    if state > UNRUN then
      fire_due_events(batch, state)
      state = math.min(state, state_of_callbacks(batch))
    end
    if state == SUCCEEDED and batch.success_at then
      start_lingering(batch)
    else
      batches.keep_until(batch, clock.seconds() + batches.OPEN_SECONDS)
    end
    local parent = batches.find(batch.parent)
    batch = parent and progress.set_step(parent, batch.bid, state) and parent
  end
end

local succeeded_jobs, cancelled_jobs, changed_batches = {}, {}, {}

-- Has `finish` look for events that are due.
function progress.note_change(batch)
  changed_batches[batch] = true
end

function progress.note_death(batch)
  while batch do
    events.fire_death(batch)
    changed_batches[batch] = true
    batch = batches.find(batch.parent)
  end
end

local STATES = {retrying = RETRYING, dead = DEAD, succeeded = SUCCEEDED}

-- A batch whose callback fails may have finished, and would then be in no list.
local function list_callback_failures(batch, callbacks)
  if redis.call('ZCOUNT', callbacks, RETRYING, DEAD) == 0 then return redis.call('ZREM', KEY.CALLBACK_FAILURES, batch.bid) end
  redis.call('ZADD', KEY.CALLBACK_FAILURES, 'NX', batches.exact_now(), batch.bid)
end

-- A job that has succeeded stays so, and a dead one never counts as retrying again: its copies can end in any order.
local function raise_member(batch, ending, jid, state)
  local key = batches.key(batch.bid, ending)
  local before = redis.call('ZSCORE', key, jid)
  local is_member = before or (ending == KEY.FAILED_ENDING and redis.call('SREM', batches.key(batch.bid, KEY.UNRUN_ENDING), jid) == 1)
  if not is_member then return false end
  if state == SUCCEEDED then batches.count_members(batch, -redis.call('ZREM', key, jid)) else redis.call('ZADD', key, 'GT', state, jid) end
  if ending == KEY.CALLBACKS_ENDING and (state < SUCCEEDED or tonumber(before) > UNRUN) then list_callback_failures(batch, key) end
  batch.has_new_keys = true
  return true
end

-- `kind` is "job" or "callback", and `member` is "bid:jid". It takes effect in `finish`.
function progress.note(kind, member, state_name)
  local bid, jid = member:match('^([%w_-]+):(.*)$')
  local batch, state = batches.find(bid), STATES[state_name]
  if not batch then return end
  changed_batches[batch] = true
  local leaving = kind == 'job' and (state == SUCCEEDED and succeeded_jobs or state == DEAD and batch.cancelled and cancelled_jobs)
  if leaving then
    local jids = leaving[batch] or {}
    leaving[batch], jids[#jids + 1] = jids, jid
  elseif raise_member(batch, kind == 'job' and KEY.FAILED_ENDING or KEY.CALLBACKS_ENDING, jid, state) and state == DEAD then
    batches.keep_until(batch, clock.seconds() + batches.DEAD_SECONDS)
    -- A callback is its parent's work, and not its own batch's.
    progress.note_death(kind == 'job' and batch or batches.find(batch.parent))
  end
end

local replaced_jobs = {}

-- The job counts as succeeded. The same script may have yet to add it, or to make its batch.
function progress.note_replaced(member)
  replaced_jobs[#replaced_jobs + 1] = member
end

-- Returns how many of them were members.
local function remove_jobs(batch, jids)
  local removed = redis.call('SREM', batches.key(batch.bid, KEY.UNRUN_ENDING), unpack(jids))
  if removed < #jids then removed = removed + redis.call('ZREM', batches.key(batch.bid, KEY.FAILED_ENDING), unpack(jids)) end
  batches.count_members(batch, -removed)
  return removed
end

-- The last step of every script that changes a batch.
function progress.finish()
  for i = 1, #replaced_jobs do progress.note('job', replaced_jobs[i], 'succeeded') end
  for batch, jids in pairs(succeeded_jobs) do remove_jobs(batch, jids) end
  for batch, jids in pairs(cancelled_jobs) do redis.call('HINCRBY', batch.key, 'cancelled', remove_jobs(batch, jids)) end
  -- A callback that was queued in this script must show in its parent before that parent is judged.
  local deepest_first = {}
  for batch in pairs(changed_batches) do
    batch.depth = batch.parent and tonumber(redis.call('HGET', batch.key, 'depth')) or 0
    deepest_first[#deepest_first + 1] = batch
  end
  table.sort(deepest_first, function(first, second) return first.depth > second.depth end)
  for _, batch in ipairs(deepest_first) do advance(batch) end
  if deepest_first[1] and deepest_first[1].depth > 0 then require('batch/tally').pass_up(deepest_first) end
  batches.save()
end

return progress
