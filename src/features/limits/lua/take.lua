-- A fetch in a process that uses wait lists. After the queues' quotas, ARGV has for each queue how much of its quota
-- the wait lists get before the queue's own jobs; then how many jobs they may give in all, the owner and its rules.
-- A queue's reply has a third part: each job's wait list, if any; the jobs that are ready; whether any are unclassified,
-- and whether they have only just become so; and the milliseconds until a rate has room, or -1.
-- After the queues, KEYS has two more for each, which are there only to be tracked.
local queue_count = (#KEYS - 2) / 3
local wait_list_room, owner = tonumber(ARGV[#ARGV - 2]), ARGV[#ARGV - 1]
rules_key = ARGV[#ARGV]
-- A list that turns out to be blocked gives no job, so the work of one script needs a bound of its own.
local lists_to_serve = room + 200

local function wake_due(queue)
  local key = due_key(queue.name)
  local due = redis.call('ZRANGEBYSCORE', key, '-inf', integer(now()), 'LIMIT', 0, 100)
  if #due == 0 then due = redis.call('ZRANGEBYSCORE', key, '(' .. integer(now() + LONGEST_DUE), '+inf', 'LIMIT', 0, 100) end
  if #due > 0 then redis.call('ZREM', key, unpack(due)) end
  for _, id in ipairs(due) do
    local semaphore = open_semaphore(id)
    if slots_in_turn(queue, semaphore) > 0 then
      wake_next(queue, semaphore)
    elseif redis.call('EXISTS', blocked_key(queue, semaphore)) == 1 then
      make_due_at_lapse(queue.name, semaphore)
    end
  end
end

-- Takes the jobs of paused classes from the front of a ready list. Returns how many of its next jobs may be fetched.
local function hold_paused(queue, fair, key, most)
  if not next(pauses().classes) then return most end
  local others, held = move_aside(key, most, function(payload) return hold(queue.name, payload, true) end)
  fair.jobs, queue.jobs, queue.ready = fair.jobs - held, queue.jobs - held, queue.ready - held
  local has_done_enough = others == 0 and redis.call('EXISTS', key) == 1
  lists_to_serve = has_done_enough and 0 or lists_to_serve - held
  return others
end

local function serve_next_list(queue, fair, most, jobs, lists, served)
  local list = redis.call('LPOP', fair.ready_key)
  if not list then
    -- Someone has deleted the key. A score that no key has makes `update_turn` remove this one.
    fair.ready_lists, fair.score = 0, -1
    return
  end
  local key, needed = list_key(queue, list), semaphores_of(list)
  most = hold_paused(queue, fair, key, queue.has_one_fair_key and fair.ready_lists == 1 and most or 1)
  local length, free, fullest = redis.call('LLEN', key), room_in(queue, needed, slots_in_turn)
  for _, semaphore in ipairs(needed) do
    if slots_in_turn(queue, semaphore) > math.min(free, length, 1) then wake_next(queue, semaphore) end
  end

  local count = math.min(length, free, most)
  if count > 0 then
    local first, fields = #jobs, store(read_front(key, count), queue.name, jobs)
    count = #jobs - first
    redis.call('LTRIM', key, 0, -count - 1)
    for i = 1, count do
      begin_hold(owner, fields[2 * i - 1], queue, list, needed)
      lists[first + i] = list
    end
    for _, semaphore in ipairs(needed) do served[semaphore] = true end
    queue.clock = math.max(queue.clock, fair.used)
    fair.used, queue.ready, length = queue.clock, queue.ready - count, length - count
  end

  if length > 0 and free > count then return redis.call('RPUSH', fair.ready_key, list) end
  fair.ready_lists, queue.ready = fair.ready_lists - 1, queue.ready - length
  if length > 0 then block(queue, list, length, fullest) else redis.call('SREM', lists_key(queue), list) end
end

local function take_from_wait_lists(queue, most, jobs, lists)
  local before, served = #jobs, {}
  local last = before + math.min(most, wait_list_room, room)
  local function goes_on() return #jobs < last and budget > 0 and lists_to_serve > 0 end
  while queue.ready > 0 and goes_on() do
    local next_two = redis.call('ZRANGE', queue.turns, 0, 1)
    if #next_two == 0 then
      queue.ready, queue.is_changed = 0, true
      break
    end
    local fair = open_fair_key(queue, next_two[1])
    queue.has_one_fair_key = #next_two == 1
    repeat
      serve_next_list(queue, fair, last - #jobs, jobs, lists, served)
      lists_to_serve = lists_to_serve - 1
    until not (queue.has_one_fair_key and fair.ready_lists > 0 and goes_on())
    update_turn(queue, fair)
  end
  for semaphore in pairs(served) do note_served(queue, semaphore) end
  room, wait_list_room = room - (#jobs - before), wait_list_room - (#jobs - before)
end

local function take_from_queue_and_wait_lists(key, quota, for_wait_lists)
  if quota > 0 and (room == 0 or budget <= 0 or not may_read()) then return {-1, {}} end
  local queue, jobs, lists = open_queue(key:sub(#'queue:' + 1)), {}, {}
  quota = math.min(quota, room)
  if queue.jobs > 0 and quota > 0 then wake_due(queue) end
  take_from_wait_lists(queue, math.min(for_wait_lists, quota), jobs, lists)

  local front = front_of_queue(queue.name)
  local at_front, just_diverted = divert(queue.name, front, quota - #jobs)
  local left, own_jobs = unpack(take_from(front, at_front, queue.name))
  for _, job in ipairs(own_jobs) do
    jobs[#jobs + 1] = job
    lists[#jobs] = ''
  end
  take_from_wait_lists(queue, quota - #jobs, jobs, lists)
  -- These are classified within a millisecond or so. Until then, no job of a later queue may take their threads.
  just_diverted = just_diverted and #jobs < quota
  if just_diverted then room = 0 end
  -- Behind a resumed class's jobs lies the queue itself, which is still unread.
  if front ~= key then left, room = math.max(left, 1), #jobs < quota and 0 or room end

  local due = queue.jobs > 0 and tonumber(redis.call('ZRANGE', due_key(queue.name), 0, 0, 'WITHSCORES')[2])
  local due_in = due and math.min(math.max(due - now(), 0), LONGEST_DUE) or -1
  local has_unclassified = redis.call('EXISTS', unclassified_key(queue.name))
  return {left, jobs, {lists, math.max(queue.ready, 0), has_unclassified, just_diverted and 1 or 0, due_in}}
end

local reply = {}
for q = 1, queue_count do
  reply[q] = take_from_queue_and_wait_lists(KEYS[q + 2], tonumber(ARGV[q + 5]), tonumber(ARGV[q + 5 + queue_count]))
end
save_holds(owner)
-- Redis announces a change only to a key that was read since it last changed.
for _, queue in pairs(open_queues) do
  if queue.is_changed then redis.call('EXISTS', queue.key) end
end
return reply
