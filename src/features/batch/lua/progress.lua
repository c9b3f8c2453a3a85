-- How far a batch has come. Its jobs, callbacks and steps are members of sets until they succeed, so a job that runs
-- twice changes nothing the second time. A step is a child, or a `jobs` block that is still filling.

local function lowest_state(batch, ending)
  return tonumber(redis.call('ZRANGE', batch_key(batch.bid, ending), 0, 0, 'WITHSCORES')[2]) or SUCCEEDED
end

local function state_of_work(batch)
  if redis.call('EXISTS', batch_key(batch.bid, ':unrun')) == 1 or has_lost_members(batch) then return UNRUN end
  return math.min(lowest_state(batch, ':failed'), lowest_state(batch, ':steps'))
end

-- Each event waits until the callbacks of those before it have ended, since those may add work.
local function fire_due_events(batch, state)
  local function callbacks_have_ended() return lowest_state(batch, ':callbacks') >= DEAD end
  if state >= RETRYING and not batch.unfilled then fire(batch, 'complete') end
  if state == SUCCEEDED and not batch.unfilled and callbacks_have_ended() then fire_success(batch) end
  if state >= DEAD and callbacks_have_ended() then fire_finish(batch) end
end

local function start_lingering(batch)
  local expires_at = batch_now() + tonumber(redis.call('HGET', batch.key, 'linger'))
  batch.expires_at, batch.expiry_changed = expires_at, true
end

-- False if the parent had that state for it already.
local function set_step(parent, step, state)
  local steps = batch_key(parent.bid, ':steps')
  if state == SUCCEEDED then return count_members(parent, -redis.call('ZREM', steps, step)) < 0 end
  return redis.call('ZADD', steps, 'XX', 'CH', state, step) == 1
end

-- To its parent, a batch is as far as the least of its jobs, steps and callbacks.
local function advance(batch)
  while batch do
    local state = state_of_work(batch)
    if state > UNRUN then
      fire_due_events(batch, state)
      state = math.min(state, lowest_state(batch, ':callbacks'))
    end
    if state == SUCCEEDED and batch.success_at then
      start_lingering(batch)
    else
      keep_batch_until(batch, batch_now() + OPEN_SECONDS)
    end
    local parent = find_batch(batch.parent)
    batch = parent and set_step(parent, batch.bid, state) and parent
  end
end

local succeeded_jobs, changed_batches = {}, {}

local function note_death(batch)
  while batch do
    fire_death(batch)
    changed_batches[batch] = true
    batch = find_batch(batch.parent)
  end
end

local STATES = {retrying = RETRYING, dead = DEAD, succeeded = SUCCEEDED}

-- A job that has succeeded stays so, and a dead one never counts as retrying again: its copies can end in any order.
local function raise_member(batch, ending, jid, state)
  local key = batch_key(batch.bid, ending)
  local is_member = redis.call('ZSCORE', key, jid)
    or (ending == ':failed' and redis.call('SREM', batch_key(batch.bid, ':unrun'), jid) == 1)
  if not is_member then return false end
  if state == SUCCEEDED then count_members(batch, -redis.call('ZREM', key, jid)) else redis.call('ZADD', key, 'GT', state, jid) end
  batch.has_new_keys = true
  return true
end

-- `kind` is "job" or "callback", and `member` is "bid:jid". It takes effect in `finish_batches`.
local function note_progress(kind, member, state_name)
  local bid, jid = member:match('^([%w_-]+):(.*)$')
  local batch, state = find_batch(bid), STATES[state_name]
  if not batch then return end
  changed_batches[batch] = true
  if kind == 'job' and state == SUCCEEDED then
    succeeded_jobs[batch] = succeeded_jobs[batch] or {}
    table.insert(succeeded_jobs[batch], jid)
  elseif raise_member(batch, kind == 'job' and ':failed' or ':callbacks', jid, state) and state == DEAD then
    keep_batch_until(batch, batch_now() + DEAD_SECONDS)
    -- A callback is its parent's work, and not its own batch's.
    note_death(kind == 'job' and batch or find_batch(batch.parent))
  end
end

local function finish_batches()
  for batch, jids in pairs(succeeded_jobs) do
    local removed = redis.call('SREM', batch_key(batch.bid, ':unrun'), unpack(jids))
    if removed < #jids then removed = removed + redis.call('ZREM', batch_key(batch.bid, ':failed'), unpack(jids)) end
    count_members(batch, -removed)
  end
  -- A callback that was queued in this script must show in its parent before that parent is judged.
  local deepest_first = {}
  for batch in pairs(changed_batches) do
    batch.depth = batch.parent and tonumber(redis.call('HGET', batch.key, 'depth')) or 0
    deepest_first[#deepest_first + 1] = batch
  end
  table.sort(deepest_first, function(first, second) return first.depth > second.depth end)
  for _, batch in ipairs(deepest_first) do advance(batch) end
  save_batches()
end
