-- Moves jobs from lists into the working set, each under the field "token:strikes:queue".
--
-- `fetch` has the key of the `working` set, the next `token`, the `room` for jobs, the `budget` of bytes, and whether to
-- take only `half` of a queue. These functions count what they use of those.
local fetching = {}
-- Only reading a payload tells its size. Those so far show how many fit the budget, but the next may be far larger.
local MOST_READ_AT_ONCE, largest = 8, nil
local any_strikes

-- Reads jobs from the front of the list, up to and including the one that passes the byte budget.
function fetching.read_front(fetch, key, count)
  local payloads, read, budget = {}, 0, fetch.budget
  while read < count and budget > 0 do
    local step = largest and math.min(count - read, MOST_READ_AT_ONCE, math.ceil(budget / largest)) or 1
    local found = redis.call('LRANGE', key, -read - step, -read - 1)
    for i = #found, 1, -1 do
      if budget <= 0 then break end
      local size = #found[i]
      read, budget = read + 1, budget - size
      payloads[read] = found[i]
      if not largest or size > largest then largest = size > 0 and size or 1 end
    end
  end
  fetch.budget = budget
  return payloads
end

-- Files the payloads, adds them to `jobs`, and returns each field and its payload. A struck job is added as the number of
-- its strikes: reading the payload may be what killed its last process, so start.lua hands it over once that would count.
function fetching.store(fetch, payloads, queue, jobs)
  if any_strikes == nil then any_strikes = redis.call('EXISTS', KEY.STRIKES) == 1 end
  local strikes = any_strikes and require('working_set/strikes').take(payloads)
  local fields, taken, token, format = {}, #jobs, fetch.token, string.format
  for i = 1, #payloads do
    local struck = strikes and strikes[i]
    fields[2 * i - 1], fields[2 * i] = format('%d:%d:', token + i - 1, struck or 0) .. queue, payloads[i]
    jobs[taken + i] = struck or payloads[i]
  end
  fetch.token = token + #payloads
  redis.call('HSET', fetch.working, unpack(fields))
  return fields
end

-- Returns how many jobs are left in the list, and those that it took. In place of that number stands Redis's error for a
-- key that is not a list, or -1 for one that was not read.
function fetching.take_from(fetch, key, quota, queue)
  local jobs = {}
  if quota > 0 and (fetch.room == 0 or fetch.budget <= 0) then return {-1, jobs} end
  local length = redis.pcall('LLEN', key)
  if type(length) == 'table' then return {length.err, jobs} end
  if length == 0 or quota == 0 then return {length, jobs} end

  local wanted = math.min(quota, fetch.room, fetch.half and math.ceil(length / 2) or length)
  while #jobs < wanted and fetch.budget > 0 do
    local payloads = fetching.read_front(fetch, key, math.min(256, wanted - #jobs))
    -- Dragonfly can refuse any write of a script, so every script writes a job to its new key before it removes it.
    fetching.store(fetch, payloads, queue, jobs)
    redis.call('LTRIM', key, 0, -#payloads - 1)
  end
  -- What was left for the peers must not be overtaken by jobs of a later queue.
  fetch.room = fetch.half and #jobs < math.min(quota, length) and 0 or fetch.room - #jobs
  -- Redis announces the next change to a key that was read since it last changed. So a queue that we have emptied is
  -- read once more, and one with a backlog is not: other processes' fetches would each be announced to us.
  if #jobs > 0 and #jobs == length then redis.call('EXISTS', key) end
  return {length - #jobs, jobs}
end

return fetching
