-- A fetch in a process that uses wait lists. A queue's reply is as that of `working_set/take`, with a third part: each
-- job's wait list, if any; the jobs that are ready; whether any are unclassified, and whether they have only just become
-- so; and the milliseconds until a rate has room, or -1.
local args = arguments [[
  STRIKES, other_keys: declared, working: key, epoch, token: number, room: number, budget: number, half: flag, owner, rules?,
  -- How many jobs the wait lists may give in all, and how much of each queue's quota they get before its own jobs.
  wait_list_room: number, queues: [{key: key, quota: number, for_wait_lists: number}]
]]
local clock = require 'store/clock'
local divert = require 'limits/divert'
local fetching = require 'working_set/fetching'
local grants = require 'limits/grants'
local held = require 'limits/held'
local rules = require 'limits/rules'
local shared_limits = require 'limits/shared_limits'
local wait_lists = require 'limits/wait_lists'
local wait_state = require 'limits/wait_state'
local integer = require('store/values').integer

if redis.call('HGET', args.working, 'epoch') ~= args.epoch then return false end

rules.read_from(args.rules)
local fetch, wait_list_room = args, args.wait_list_room
-- A list that turns out to be blocked gives no job, so the work of one script needs a bound of its own.
local lists_to_serve = fetch.room + 200

local function wake_due(queue)
  local key = wait_state.due_key(queue.name)
  local due = redis.call('ZRANGEBYSCORE', key, '-inf', integer(clock.ms()), 'LIMIT', 0, 100)
  if #due == 0 then due = redis.call('ZRANGEBYSCORE', key, '(' .. integer(clock.ms() + wait_lists.LONGEST_DUE), '+inf', 'LIMIT', 0, 100) end
  if #due > 0 then redis.call('ZREM', key, unpack(due)) end
  for _, id in ipairs(due) do
    local semaphore = wait_lists.open_semaphore(id)
    if shared_limits.slots_in_turn(queue, semaphore) > 0 then
      wait_lists.wake_next(queue, semaphore)
    elseif redis.call('EXISTS', wait_lists.blocked_key(queue, semaphore)) == 1 then
      wait_lists.make_due_at_lapse(queue.name, semaphore)
    end
  end
end

-- Takes the jobs of paused classes from the front of a ready list. Returns how many of its next jobs may be fetched.
local function hold_paused(queue, fair, list, most)
  if not next(held.pauses().classes) then return most end
  local key, lines = wait_lists.list_key(queue, list), require 'order/lines'
  local others, gone = divert.move_aside(key, most, function(payload)
    local destination = held.list_for(queue.name, payload, true)
    local head = destination and lines.head_among(list, payload)
    if head then require('order/heads').set_state(head, 'due') end
    return destination
  end)
  lines.save()
  fair.jobs, queue.jobs, queue.ready = fair.jobs - gone, queue.jobs - gone, queue.ready - gone
  local has_done_enough = others == 0 and redis.call('EXISTS', key) == 1
  lists_to_serve = has_done_enough and 0 or lists_to_serve - gone
  return others
end

local function serve_next_list(queue, fair, most, jobs, lists, served, emptied)
  local list = redis.call('LPOP', fair.ready_key)
  if not list then
    -- Someone has deleted the list. `update_turn` writes only a score that differs from the one read, as this one does.
    fair.ready_lists, fair.score = 0, -1
    return
  end
  local key, needed = wait_lists.list_key(queue, list), wait_lists.semaphores_of(list)
  most = hold_paused(queue, fair, list, queue.has_one_fair_key and fair.ready_lists == 1 and most or 1)
  local length, free, fullest = redis.call('LLEN', key), wait_lists.room_in(queue, needed, shared_limits.slots_in_turn)
  local used = (free > 0 and length > 0) and 1 or 0
  for i = 1, #needed do
    local its_free = needed[2] and shared_limits.slots_in_turn(queue, needed[i]) or free
    if its_free > used then wait_lists.wake_next(queue, needed[i]) end
  end

  local count = math.min(length, free, most)
  if count > 0 then
    local first, fields = #jobs, fetching.store(fetch, fetching.read_front(fetch, key, count), queue.name, jobs)
    count = #jobs - first
    redis.call('LTRIM', key, '0', integer(-count - 1))
    grants.give(args.owner, fields, queue, list, needed)
    for i = 1, count do lists[first + i] = list end
    for i = 1, #needed do served[needed[i]] = true end
    queue.clock = math.max(queue.clock, fair.used)
    fair.used, queue.ready, length = queue.clock, queue.ready - count, length - count
  end

  if length > 0 and free > count then return redis.call('RPUSH', fair.ready_key, list) end
  fair.ready_lists, queue.ready = fair.ready_lists - 1, queue.ready - length
  if length > 0 then wait_lists.block(queue, list, length, fullest) else emptied[#emptied + 1] = list end
end

local function take_from_wait_lists(queue, most, jobs, lists)
  local before, served, emptied = #jobs, {}, {}
  local last = before + math.min(most, wait_list_room, fetch.room)
  local function goes_on() return #jobs < last and fetch.budget > 0 and lists_to_serve > 0 end
  while queue.ready > 0 and goes_on() do
    local next_two = redis.call('ZRANGE', queue.turns, 0, 1)
    if #next_two == 0 then
      queue.ready, queue.is_changed = 0, true
      break
    end
    local fair = wait_state.open_fair_key(queue, next_two[1])
    queue.has_one_fair_key = #next_two == 1
    repeat
      serve_next_list(queue, fair, last - #jobs, jobs, lists, served, emptied)
      lists_to_serve = lists_to_serve - 1
    until not (queue.has_one_fair_key and fair.ready_lists > 0 and goes_on())
    wait_state.update_turn(queue, fair)
  end
  if emptied[1] then redis.call('SREM', wait_lists.lists_key(queue), unpack(emptied)) end
  shared_limits.note_served(queue, served)
  fetch.room, wait_list_room = fetch.room - (#jobs - before), wait_list_room - (#jobs - before)
end

local function take_from_queue_and_wait_lists(key, quota, for_wait_lists)
  if quota > 0 and (fetch.room == 0 or fetch.budget <= 0 or not divert.may_read()) then return {-1, {}} end
  local queue, jobs, lists = wait_state.open_queue(key:sub(#KEY.QUEUE_PREFIX + 1)), {}, {}
  quota = math.min(quota, fetch.room)
  if queue.jobs > 0 and quota > 0 then wake_due(queue) end
  take_from_wait_lists(queue, math.min(for_wait_lists, quota), jobs, lists)

  local front = held.front_of_queue(queue.name)
  local at_front, just_diverted = divert.from_front(queue.name, front, quota - #jobs)
  local left, own_jobs = unpack(fetching.take_from(fetch, front, at_front, queue.name))
  for _, job in ipairs(own_jobs) do
    jobs[#jobs + 1] = job
    lists[#jobs] = ''
  end
  take_from_wait_lists(queue, quota - #jobs, jobs, lists)
  -- These are classified within a millisecond or so. Until then, no job of a later queue may take their threads.
  just_diverted = just_diverted and #jobs < quota
  if just_diverted then fetch.room = 0 end
  -- Behind a resumed class's jobs lies the queue itself, which is still unread.
  if front ~= key then left, fetch.room = math.max(left, 1), #jobs < quota and 0 or fetch.room end

  local due = queue.jobs > 0 and tonumber(redis.call('ZRANGE', wait_state.due_key(queue.name), 0, 0, 'WITHSCORES')[2])
  local due_in = due and math.min(math.max(due - clock.ms(), 0), wait_lists.LONGEST_DUE) or -1
  local has_unclassified = redis.call('EXISTS', wait_state.unclassified_key(queue.name))
  return {left, jobs, {lists, math.max(queue.ready, 0), has_unclassified, just_diverted and 1 or 0, due_in}}
end

local reply = {}
for i, queue in ipairs(args.queues) do reply[i] = take_from_queue_and_wait_lists(queue.key, queue.quota, queue.for_wait_lists) end
grants.save(args.owner)
wait_state.track()
return reply
