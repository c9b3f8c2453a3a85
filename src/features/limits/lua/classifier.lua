-- One process at a time classifies a queue's jobs, under a short claim. The jobs stay in their list until it commits.
local wait_lists = require 'limits/wait_lists'
local wait_state = require 'limits/wait_state'

local classifier = {}
classifier.CLAIM_KEY_SECONDS = 24 * 3600

-- A wait list takes several times the memory of a small job, and our scripts may write beyond `maxmemory`. So from this
-- share of it on, a queue gets only a few lists, and its other jobs stay unclassified until one of those is empty.
local CROWDED_FROM, LISTS_WHEN_CROWDED = 0.8, 500

local function is_crowded()
  -- A provider may forbid INFO.
  local memory = redis.pcall('INFO', 'memory')
  if type(memory) ~= 'string' then return false end
  local most = tonumber(memory:match('\nmaxmemory:(%d+)')) or 0
  return most > 0 and (tonumber(memory:match('\nused_memory:(%d+)')) or 0) > most * CROWDED_FROM
end

-- How many new wait lists the queue may have, up to `wanted`.
function classifier.room_for_lists(name, wanted)
  local room = LISTS_WHEN_CROWDED - redis.call('SCARD', wait_lists.lists_key(wait_state.open_queue(name)))
  return room < wanted and is_crowded() and math.max(room, 0) or wanted
end

-- Returns the list that takes a job for which the classifier has given this place, and its mark if that is a line.
local function sorter(name)
  local is_behind_unsorted
  return function(place, payload)
    if not place:find('~', 1, true) then return place end
    local unsorted = require 'order/unsorted'
    if is_behind_unsorted == nil then is_behind_unsorted = unsorted.has_jobs(name) end
    local job = require('order/mark').parse(place)
    if job and not is_behind_unsorted then return job.line, job end
    if job then unsorted.keep_mark(name, payload, place) end
    is_behind_unsorted = true
    return unsorted.list(name)
  end
end

-- Moves the first jobs to their places: `place_of(position, payload)` is a wait list, or an ordered job's mark.
function classifier.commit(name, count, place_of)
  local unclassified, claim_key = wait_state.unclassified_key(name), KEY.CLASSIFIER_PREFIX .. name
  local payloads, lists, by_list, ordered = redis.call('LRANGE', unclassified, -count, -1), {}, {}, {}
  local wanted = redis.call('HEXISTS', claim_key, 'crowded') == 1 and LISTS_WHEN_CROWDED or count
  local room, moved = classifier.room_for_lists(name, wanted), 0
  local is_short, queue, sort, counted = room < wanted, wait_state.open_queue(name), sorter(name), {}
  for position = 1, #payloads do
    local payload = payloads[#payloads + 1 - position]
    local place = place_of(position, payload)
    local list, job = sort(place, payload)
    if is_short and not counted[list] then
      counted[list], room = true, room - 1 + redis.call('EXISTS', wait_lists.list_key(queue, list))
      if room < 0 then break end
    end
    if job then
      ordered[#ordered + 1] = require('order/lines').marked(job, place, payload)
    else
      if not by_list[list] then lists[#lists + 1], by_list[list] = list, {} end
      table.insert(by_list[list], payload)
    end
    moved = position
  end
  wait_lists.add_all(queue, lists, by_list)
  if #ordered > 0 then
    require('order/lines').join(queue, ordered)
    require('order/lines').save()
  end
  redis.call('LTRIM', unclassified, 0, -moved - 1)
  redis.call('DEL', claim_key)
  if is_short and redis.call('EXISTS', unclassified) == 1 then
    redis.call('HSET', claim_key, 'crowded', 1)
    redis.call('EXPIRE', claim_key, classifier.CLAIM_KEY_SECONDS)
  end
  wait_state.save()
end

local MOST_FOLLOWERS = 250

-- For the job that had the slot of the unsorted list, once it is in its line. Moves the followers behind it to theirs.
function classifier.sort_followers(queue, leader)
  local lines, mark, unsorted = require 'order/lines', require 'order/mark', require 'order/unsorted'
  local list, jobs = unsorted.list(queue.name), {}
  local key, most = wait_lists.list_key(queue, list), classifier.room_for_lists(queue.name, MOST_FOLLOWERS)
  unsorted.take_mark(queue.name, leader)
  require('limits/divert').each_from_front(key, function(payload)
    local text = #jobs < most and unsorted.take_mark(queue.name, payload)
    if not text then return false end
    jobs[#jobs + 1] = lines.marked(mark.parse(text), text, payload)
    return true
  end)
  lines.join(queue, jobs)
  lines.save()
  for _ = 1, #jobs do
    redis.call('RPOP', key)
    require('limits/removal').note(queue, list)
  end
end

return classifier
