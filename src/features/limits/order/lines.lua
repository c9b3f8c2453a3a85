-- An ordered key's jobs wait in its line, behind its head. Only the head goes to the wait list of its other limits, so a
-- line holds no slot, and a fetch knows nothing of order.
--
-- A line is kept as a wait list that is never ready, named "~|<semaphore>". So whatever counts, lists or removes a
-- queue's jobs finds these too. A script that changes lines calls `save`, and then that of `wait_state`.
local heads = require 'order/heads'
local mark = require 'order/mark'
local wait_lists = require 'limits/wait_lists'
local wait_state = require 'limits/wait_state'

local lines = {}

-- By queue and then by wait list, the heads that are to join it. They leave their lines only once they have.
local admitted, left, emptied = {}, {}, {}

-- By queue and then by limit, how many jobs the lines have gained.
local gains = {}

local function count(queue, line, jobs)
  local of_queue, name = gains[queue] or {}, line:sub(3, line:find('/', 3, true) - 1)
  gains[queue], of_queue[name] = of_queue, (of_queue[name] or 0) + jobs
end

local function admit(queue, job, payload)
  heads.admit(job, queue.name)
  local lists = admitted[queue] or {}
  local pile = lists[job.list] or {}
  admitted[queue], lists[job.list], pile[#pile + 1] = lists, pile, payload
end

-- Returns `job`, which is the mark `text`, with its marked payload. But a head that its line waits for keeps its old mark,
-- as the jobs behind it do, though a deploy or the app's data may have changed its key meanwhile.
function lines.marked(job, text, payload)
  local old = mark.of(payload)
  local head = old and old.id == job.id and old.line ~= job.line and heads.if_is(old)
  if head and head.state ~= 'admitted' then
    old.payload = payload
    return old
  end
  job.payload = mark.write(payload, text, job.id)
  return job
end

-- Each job is a mark with its `payload`.
function lines.join(queue, jobs)
  heads.read(jobs)
  local piles, names = {}, {}
  for i = 1, #jobs do
    local job = jobs[i]
    local line, head = job.line, heads.of(job.line)
    if not head or (head.id == job.id and head.state ~= 'admitted') then
      admit(queue, job, job.payload)
    else
      heads.note_queue(head, queue.name)
      if not piles[line] then piles[line], names[#names + 1] = {}, line end
      if head.id == job.id then
        -- A successor is pushed while its job still runs.
        redis.call('RPUSH', wait_lists.list_key(queue, line), job.payload)
        count(queue, line, 1)
      else
        table.insert(piles[line], job.payload)
      end
    end
  end
  for line, pile in pairs(piles) do
    if #pile > 0 then redis.call('LPUSH', wait_lists.list_key(queue, line), unpack(pile)) end
    count(queue, line, #pile)
  end
  if #names > 0 then redis.call('SADD', wait_lists.lists_key(queue), unpack(names)) end
end

local function enqueued_at(job)
  return tonumber(job.payload:match('.*"enqueued_at":%s*([%d.]+)')) or 0
end

-- The first job of the line in one queue, that queue, the line's key, and whether the job is its last.
-- The stand-in of a cancelled job has no mark, and nothing to do.
local function front(line, name)
  local queue = wait_state.open_queue(name)
  local key = wait_lists.list_key(queue, line)
  local found = redis.call('LRANGE', key, '-2', '-1')
  local payload = found[#found]
  if not payload then return end
  local job, is_last = mark.of(payload), #found == 1
  if job then
    job.payload = payload
    return job, queue, key, is_last
  end
  redis.call('RPOP', key)
  count(queue, line, -1)
  if is_last then redis.call('SREM', wait_lists.lists_key(queue), line) end
  return front(line, name)
end

-- The head's successor if that has come already, and else the oldest of the line's first jobs.
local function next_job(head)
  if not head.is_shared then return front(head.line, head.queue) end
  local oldest, its_queue
  for _, name in ipairs(heads.queues(head)) do
    local job = front(head.line, name)
    if job and job.id == head.id then return front(head.line, name) end
    if job and (not oldest or enqueued_at(job) < enqueued_at(oldest)) then oldest, its_queue = job, name end
  end
  if oldest then return front(head.line, its_queue) end
end

local function admit_from_line(job, queue, key, is_last)
  admit(queue, job, job.payload)
  count(queue, job.line, -1)
  left[#left + 1] = key
  if not is_last then return end
  emptied[queue] = emptied[queue] or {}
  table.insert(emptied[queue], job.line)
end

-- The head is done with, and the key goes on.
function lines.advance(head)
  local job, queue, key, is_last = next_job(head)
  if job then admit_from_line(job, queue, key, is_last) else heads.remove(head) end
end

function lines.note_death(head)
  if head.on_death == 'stop' then heads.set_state(head, 'dead') else lines.advance(head) end
end

-- The head comes back through this queue: at a time, which is its score, or else soon.
function lines.await(head, queue_name, at)
  local job, queue, key, is_last = next_job(head)
  if job and job.id == head.id then return admit_from_line(job, queue, key, is_last) end
  heads.set_state(head, at and 'away' or 'due', at)
  heads.note_queue(head, queue_name)
  head.queue = queue_name
end

-- The head of its line, if this payload is one that has just left its wait list.
function lines.head_among(list, payload)
  local job = mark.of(payload)
  local head = job and job.list == list and heads.if_is(job)
  return head and head.state == 'admitted' and head
end

function lines.save()
  for queue, lists in pairs(admitted) do
    for list, pile in pairs(lists) do wait_lists.add(queue, list, 'LPUSH', pile) end
  end
  for i = 1, #left do redis.call('RPOP', left[i]) end
  for queue, names in pairs(emptied) do redis.call('SREM', wait_lists.lists_key(queue), unpack(names)) end
  for queue, of_queue in pairs(gains) do
    local fair = wait_state.open_fair_key(queue, wait_lists.LINE)
    for name, jobs in pairs(of_queue) do
      fair.jobs, queue.jobs = fair.jobs + jobs, queue.jobs + jobs
      wait_lists.count_blocked(queue, name, jobs)
    end
  end
  admitted, left, emptied, gains = {}, {}, {}, {}
  heads.save()
end

return lines
