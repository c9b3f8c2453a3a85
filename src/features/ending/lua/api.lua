-- What Sidekiq's API does to a whole queue or to a sorted set, which `key` names. Each action says what else it takes.
local args = arguments [[ key: key, action, began?: number, payload?, purpose?, copies?: [text] ]]
local claims = require 'ending/claims'
local ending = require 'ending/ending'

local key, payload = args.key, args.payload or ''
local COPY_SECONDS = 86400
local MOST_STEPS, MOST_BYTES = 1000, 500000

local claimed_scores
local function is_claimed(score)
  claimed_scores = claimed_scores or claims.marked()
  return claimed_scores[tonumber(score)]
end

local function pop_entry()
  local entry, score = unpack(redis.call('ZPOPMIN', key))
  if entry and is_claimed(score) then claims.withdraw(entry) end
  return entry, score
end

-- Returns how many jobs it has removed, and whether that was all.
local function clear_page(pop)
  local removed, steps, bytes = 0, 0, 0
  while steps < MOST_STEPS and bytes < MOST_BYTES do
    local popped = pop()
    if not popped then return removed, true end
    removed, bytes = removed + 1, bytes + #popped
    steps = steps + 1 + (ending.end_job(popped, key, 'cleared') and ending.STEPS or 0)
  end
  return removed, false
end

local actions = {}

-- One script's worth of clearing. Both return how many jobs went, and how many are left. A queue's `began` at that time.
function actions.clear_queue()
  if not (ending.may_any_be_tied() or ending.is_clear_told(key)) then redis.call('UNLINK', key) end
  local removed, is_done = clear_page(function()
    local popped = redis.call('RPOP', key)
    if not (popped and ending.was_pushed_since(args.began, popped)) then return popped end
    redis.call('RPUSH', key, popped)
  end)
  if redis.call('EXISTS', key) == 0 then redis.call('SREM', KEY.QUEUES, key:sub(#KEY.QUEUE_PREFIX + 1)) end
  return {removed, is_done and 0 or redis.call('LLEN', key)}
end

function actions.clear_set()
  local may_be_tied = key == KEY.DEAD and ending.may_any_dead_be_tied or ending.may_any_be_tied
  if not (may_be_tied() or ending.is_clear_told(key)) then
    for score in pairs(claims.marked()) do
      score = string.format('%.17g', score)
      for _, entry in ipairs(redis.call('ZRANGEBYSCORE', key, score, score)) do claims.withdraw(entry) end
    end
    redis.call('UNLINK', key)
  end
  local removed = clear_page(pop_entry)
  return {removed, redis.call('ZCARD', key)}
end

-- Returns 1 if the entry `payload` was there. `purpose` is "end", "end_later", or "take" if the caller goes on with the job.
--
-- It is "debounce" for client middleware that deletes the twins of a due job. That also finds the entries which are
-- claimed to pass it, where stock has removed the job's own. They are pushed all the same, or each would drop the others.
function actions.remove()
  local entry, purpose = payload, args.purpose
  local score = redis.call('ZSCORE', key, entry)
  if not score then return 0 end
  redis.call('ZREM', key, entry)
  if is_claimed(score) and purpose == 'debounce' then return 1 end
  if is_claimed(score) then claims.withdraw(entry) end
  local finish = (purpose == 'take' and ending.leave_undecided) or (purpose == 'end_later' and ending.end_job_later) or ending.end_job
  finish(entry, key)
  return 1
end

function actions.pop()
  local entry, score = pop_entry()
  if entry then ending.leave_undecided(entry) end
  return {entry, score}
end

function actions.decide()
  ending.decide(payload)
end

-- For a job that another gem's poller has removed, and client middleware has stopped.
function actions.gone()
  ending.end_job(payload, key)
end

function actions.killed()
  redis.call('ZREM', KEY.UNDECIDED, payload)
  ending.end_job(payload, nil, 'killed')
end

function actions.copied()
  for _, copy in ipairs(args.copies) do
    local job = cjson.decode(copy)
    redis.call('SET', ending.copy_key(job), job.oxide_copy, 'EX', COPY_SECONDS)
  end
end

local reply = actions[args.action]()
ending.finish()
return reply
