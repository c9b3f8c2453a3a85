-- ARGV[1] names one of these functions, and the rest are its arguments.
local requests = {}

-- How many jobs are in the queue's own list, and how many are set aside.
function requests.count(queue_name)
  local listed, all = LISTS.queue.count(queue_name), 0
  for _, kind in pairs(LISTS) do all = all + kind.count(queue_name) end
  return {listed, all - listed}
end

-- The stamps of the oldest among the jobs that are set aside and that more workers could start.
function requests.stamps(queue_name)
  local _, stamps = census_of_wait_lists(queue_name, LISTS_SAMPLED)
  for class in pairs(held_classes(queue_name)) do
    if not pauses().classes[class] then census_of_held(class, queue_name, stamps) end
  end
  return stamps
end

-- The next cursor, and the name, key and length of some of the lists of one kind.
function requests.lists(queue_name, kind_name, cursor)
  local kind, lists = LISTS[kind_name], {}
  local names, next_cursor = kind.names(queue_name, cursor)
  for _, name in ipairs(names) do
    local key = kind.key(queue_name, name)
    local length = redis.call('LLEN', key)
    if length > 0 then lists[#lists + 1] = {name, key, length} end
  end
  return {next_cursor, lists}
end

-- Returns 1 if the list had the job, which then ends.
function requests.remove(queue_name, kind_name, name, payload, when)
  local kind = LISTS[kind_name]
  local key = kind.key(queue_name, name)
  if redis.call('LREM', key, 1, payload) == 0 then return 0 end
  kind.removed(queue_name, name)
  if when == 'later' then end_job_later(payload, key) else end_job(payload, key) end
  finish_batches()
  return 1
end

return requests[ARGV[1]](unpack(ARGV, 2))
