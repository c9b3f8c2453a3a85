-- What Sidekiq's API does to a whole queue or to a sorted set. ARGV is the name of an action, and its values.
local key, claims = KEYS[1], KEYS[2]
local COPY_SECONDS = 86400
-- While none of these exists, no job has a tie.
local signs_of_ties = {unpack(KEYS, 5)}
local MOST_STEPS, MOST_BYTES = 1000, 500000

local claimed_scores
local function is_claimed(score)
  claimed_scores = claimed_scores or marked_claims(claims)
  return claimed_scores[tonumber(score)]
end

local function pop_entry()
  local entry, score = unpack(redis.call('ZPOPMIN', key))
  if entry and is_claimed(score) then withdraw(entry) end
  return entry, score
end

-- The callbacks of the batches that a clearing ends may go to the very queue. Sidekiq 8 counts in milliseconds.
local function is_callback_since(began, job)
  local at = job.oxide_callback and tonumber(job.enqueued_at)
  return at and (at > 1e11 and at / 1000 or at) >= tonumber(began)
end

-- Returns how many jobs it has removed, and whether that was all.
local function clear_page(pop)
  local removed, steps, bytes = 0, 0, 0
  while steps < MOST_STEPS and bytes < MOST_BYTES do
    local payload = pop()
    if not payload then return removed, true end
    removed, bytes = removed + 1, bytes + #payload
    steps = steps + 1 + (end_job(payload, key) and STEPS_OF_ENDING or 0)
  end
  return removed, false
end

local actions = {}

-- One script's worth of clearing. Both return how many jobs went, and how many are left.
function actions.clear_queue(began)
  if redis.call('EXISTS', unpack(signs_of_ties)) == 0 then redis.call('UNLINK', key) end
  local removed, is_done = clear_page(function()
    local payload = redis.call('RPOP', key)
    if not (payload and payload:find('"oxide_callback"', 1, true)) then return payload end
    if not is_callback_since(began, parse_if_tied(payload) or {}) then return payload end
    redis.call('RPUSH', key, payload)
  end)
  if redis.call('EXISTS', key) == 0 then redis.call('SREM', 'queues', key:sub(#'queue:' + 1)) end
  return {removed, is_done and 0 or redis.call('LLEN', key)}
end

function actions.clear_set()
  if key == 'dead' or redis.call('EXISTS', unpack(signs_of_ties)) == 0 then
    for score in pairs(marked_claims(claims)) do
      score = string.format('%.17g', score)
      for _, entry in ipairs(redis.call('ZRANGEBYSCORE', key, score, score)) do withdraw(entry) end
    end
    redis.call('UNLINK', key)
  end
  local removed = clear_page(pop_entry)
  return {removed, redis.call('ZCARD', key)}
end

-- Returns 1 if the entry was there. `purpose` is "end", "end_later", or "take" if the caller goes on with the job.
--
-- It is "debounce" for client middleware that deletes the twins of a due job. That also finds the entries which are
-- claimed to pass it, where stock has removed the job's own. They are pushed all the same, or each would drop the others.
function actions.remove(entry, purpose)
  local score = redis.call('ZSCORE', key, entry)
  if not score then return 0 end
  redis.call('ZREM', key, entry)
  if is_claimed(score) and purpose == 'debounce' then return 1 end
  if is_claimed(score) then withdraw(entry) end
  local finish = (purpose == 'take' and leave_undecided) or (purpose == 'end_later' and end_job_later) or end_job
  finish(entry, key)
  return 1
end

function actions.pop()
  local entry, score = pop_entry()
  if entry then leave_undecided(entry) end
  return {entry, score}
end

actions.decide = decide

-- For a job that another gem's poller has removed, and client middleware has stopped.
function actions.gone(payload)
  end_job(payload, key)
end

function actions.killed(payload)
  redis.call('ZREM', UNDECIDED, payload)
  end_job(payload)
end

function actions.copied(...)
  for _, payload in ipairs({...}) do
    local job = cjson.decode(payload)
    redis.call('SET', copy_key(job), job.oxide_copy, 'EX', COPY_SECONDS)
  end
end

local reply = actions[ARGV[1]](unpack(ARGV, 2))
finish_batches()
return reply
