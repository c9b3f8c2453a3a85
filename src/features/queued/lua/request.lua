-- `verb` names one of these functions.
local args = arguments [[ verb, queue, kind?, cursor?, list?, payload?, ends_later?: flag ]]
local ending = require 'ending/ending'
local held = require 'limits/held'
local lists = require 'queued/lists'
local queue_census = require 'limits/queue_census'

local queue_name, kind, requests = args.queue, lists.KINDS[args.kind], {}

-- How many jobs are in the queue's own list, and how many are set aside.
function requests.count()
  local listed, all = lists.KINDS.queue.count(queue_name), 0
  for _, each in pairs(lists.KINDS) do all = all + each.count(queue_name) end
  return {listed, all - listed}
end

-- The stamps of the oldest among the jobs that are set aside and that more workers could start.
function requests.stamps()
  local _, stamps = queue_census.of_wait_lists(queue_name, queue_census.LISTS_SAMPLED)
  for class in pairs(held.classes(queue_name)) do
    if not held.pauses().classes[class] then queue_census.of_held(class, queue_name, stamps) end
  end
  return stamps
end

-- The next cursor, and the name, key and length of some of the lists of one kind.
function requests.lists()
  local found = {}
  local names, next_cursor = kind.names(queue_name, args.cursor)
  for _, name in ipairs(names) do
    local key = kind.key(queue_name, name)
    local length = redis.call('LLEN', key)
    if length > 0 then found[#found + 1] = {name, key, length} end
  end
  return {next_cursor, found}
end

-- Returns 1 if the list had the job, which then ends.
function requests.remove()
  local name, payload = args.list or '', args.payload or ''
  local key = kind.key(queue_name, name)
  if redis.call('LREM', key, 1, payload) == 0 then return 0 end
  kind.removed(queue_name, name)
  if args.ends_later then ending.end_job_later(payload, key) else ending.end_job(payload, key) end
  ending.finish()
  return 1
end

return requests[args.verb]()
