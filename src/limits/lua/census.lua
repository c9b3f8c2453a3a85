-- Returns two lists, of queues with jobs that wait for a turn and of limits with jobs that wait for a slot. An item is
-- a name, a count, and stamps of enqueued jobs. The stamps are of a sample of the wait lists' first jobs.
local LISTS_SAMPLED, bytes_left = 500, 4194304
local STAMP = '"enqueued_at":'

-- Active Job's arguments have a stamp too, as text. Sidekiq's own comes after them.
local function add_first_stamp(stamps, key)
  local payload = bytes_left > 0 and redis.call('LINDEX', key, -1) or ''
  local _, at = payload:find(STAMP, 1, true)
  local stamp
  while at do
    stamp = payload:match('^%s*([%d.]+)', at + 1) or stamp
    _, at = payload:find(STAMP, at, true)
  end
  stamps[#stamps + 1], bytes_left = stamp, bytes_left - #payload
end

local names, queues, limits = redis.call('SMEMBERS', WAITING_QUEUES), {}, {}
for _, name in ipairs(names) do
  local queue, stamps, of_limit = open_queue(name), {}, {}
  local counts = redis.call('HGETALL', blocked_counts_key(name))
  for i = 1, #counts, 2 do
    of_limit[counts[i]] = {}
    limits[#limits + 1] = {counts[i], tonumber(counts[i + 1]), of_limit[counts[i]]}
  end
  add_first_stamp(stamps, unclassified_key(name))
  for _, list in ipairs(redis.call('SRANDMEMBER', lists_key(queue), math.ceil(LISTS_SAMPLED / #names))) do
    local blocker = blocker_of(queue, list)
    add_first_stamp(not blocker and stamps or of_limit[blocker.name] or {}, list_key(queue, list))
  end
  queues[#queues + 1] = {name, queue.ready + redis.call('LLEN', unclassified_key(name)), stamps}
end
return {queues, limits}
