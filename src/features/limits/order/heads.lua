-- The head of each line: the one job of an ordered key that may run. They are read at first use, and written by `save`.
--
-- | State    | The head                                     | `at`, in seconds     |
-- | admitted | is in its wait list, or a worker has it      | 0                    |
-- | away     | is in the retry set or the scheduled set     | its score            |
-- | due      | is on its way back, through its queue        | since when           |
-- | dead     | has died, and its class has the key stop     | since when           |
local clock = require 'store/clock'

local heads = {}
-- In the index of the keys that wait for their head, this puts the stopped ones first.
heads.NOT_STOPPED = 1e10

local known, changed = {}, {}

function heads.parse(line, record)
  local state, id, on_death, at, is_shared, list, queue = record:match('^(%l+) (%S+) (%l+) (%S+) (%d) (%S+) (.*)')
  return {line = line, state = state, id = id, on_death = on_death, at = at, is_shared = is_shared == '1', list = list, queue = queue}
end

-- Reads the heads of these jobs' lines with one command.
function heads.read(jobs)
  local lines, count = {}, 0
  for i = 1, #jobs do
    local line = jobs[i].line
    if known[line] == nil then count = count + 1 lines[count], known[line] = line, false end
  end
  local records = count > 0 and redis.call('HMGET', KEY.HEADS, unpack(lines))
  for i = 1, count do known[lines[i]] = records[i] and heads.parse(lines[i], records[i]) end
end

function heads.of(line)
  if known[line] == nil then heads.read({{line = line}}) end
  return known[line]
end

-- The line's head, if it is this job.
function heads.if_is(job)
  local head = job and heads.of(job.line)
  return head and head.id == job.id and head
end

local function queues_key(head)
  return KEY.LINE_QUEUES_PREFIX .. head.line
end

-- Most lines are in one queue. One that has had jobs in several has a set of them, until it ends.
function heads.note_queue(head, name)
  if head.queue == name then return end
  redis.call('SADD', queues_key(head), head.queue, name)
  head.is_shared, changed[head.line] = true, true
end

function heads.queues(head)
  return head.is_shared and redis.call('SMEMBERS', queues_key(head)) or {head.queue}
end

local function unlist(head)
  if head.state == 'admitted' then return end
  redis.call('ZREM', KEY.WAITING_KEYS, head.line)
  redis.call('HDEL', KEY.WAITING_KEY_TEXTS, head.line)
end

function heads.admit(job, queue_name)
  local head = known[job.line]
  if head then
    unlist(head)
    heads.note_queue(head, queue_name)
  end
  job.state, job.queue, job.is_shared = 'admitted', queue_name, head and head.is_shared
  known[job.line], changed[job.line] = job, true
end

function heads.set_state(head, state, at)
  local now = math.floor(clock.seconds())
  redis.call('ZADD', KEY.WAITING_KEYS, string.format('%d', now + (state == 'dead' and 0 or heads.NOT_STOPPED)), head.line)
  -- The queue's notes end with its last job, which may be this one.
  local digest = head.line:match('#%x+$')
  local text = digest and redis.call('HGET', KEY.KEY_NOTES_PREFIX .. head.queue, 'text:' .. digest)
  if text then redis.call('HSET', KEY.WAITING_KEY_TEXTS, head.line, text) end
  head.state, head.at, changed[head.line] = state, at or string.format('%d', now), true
end

function heads.remove(head)
  unlist(head)
  if head.is_shared then redis.call('DEL', queues_key(head)) end
  known[head.line], changed[head.line] = false, true
end

function heads.save()
  local fields, count, gone = {}, 0, {}
  for line in pairs(changed) do
    local head = known[line]
    if head then
      count = count + 2
      fields[count - 1], fields[count] = line, head.state .. ' ' .. head.id .. ' ' .. head.on_death .. ' ' .. (head.at or '0')
        .. (head.is_shared and ' 1 ' or ' 0 ') .. head.list .. ' ' .. head.queue
    else
      gone[#gone + 1] = line
    end
  end
  changed = {}
  if count > 0 then redis.call('HSET', KEY.HEADS, unpack(fields)) end
  if #gone == 0 then return end
  redis.call('HDEL', KEY.HEADS, unpack(gone))
  if count == 0 and redis.call('EXISTS', KEY.HEADS) == 0 then redis.call('DEL', KEY.HEAD_REVIEW) end
end

return heads
