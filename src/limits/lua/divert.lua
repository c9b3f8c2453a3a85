-- Only Ruby can tell a job's keys. So a job whose class has a limit or a fair key is first diverted to its queue's list
-- of unclassified jobs. That is one step for the whole fleet, which keeps the jobs in order.
local MOST_READ, MOST_BYTES_READ = 1000, 1048576

-- Gives `visit` the jobs at the front of a list, in turn, until it returns false or a script's work is done.
local function each_from_front(key, visit)
  local count, bytes, step = 0, 0, 1
  repeat
    local found, largest = redis.pcall('LRANGE', key, -count - step, -count - 1), 1
    for i = #found, 1, -1 do
      if not visit(found[i]) then return end
      count, bytes, largest = count + 1, bytes + #found[i], math.max(largest, #found[i])
    end
    local is_at_end = #found < step
    -- The payloads so far show how many of their size fit.
    step = math.min(step * 8, 250, MOST_READ - count, math.ceil((MOST_BYTES_READ - bytes) / largest))
  until is_at_end or step <= 0
end

-- Parsing would cost far more. An argument that looks like a class only takes its job the longer way.
local function names_class_with_rules(payload, label)
  local is_wrapper, _, at = false, payload:find(label, 1, true)
  while at do
    local name = payload:match('^%s*"([^"]*)"', at + 1) or ''
    if rules().classes[name] then return true end
    -- Active Job's classes have one of these around them.
    is_wrapper = is_wrapper or name:sub(-7) == 'Wrapper'
    _, at = payload:find(label, at, true)
  end
  return is_wrapper and label == '"class":' and names_class_with_rules(payload, '"wrapped":')
end

-- Diverts such jobs until `wanted` others stand at the front of the queue. Returns how many others do, and whether
-- the diverted ones are the only unclassified jobs.
local function divert(name, wanted)
  if not next(rules().classes) then return wanted, false end
  local key, others, diverted = 'queue:' .. name, {}, {}
  each_from_front(key, function(payload)
    local pile = names_class_with_rules(payload, '"class":') and diverted or #others < wanted and others
    if pile then pile[#pile + 1] = payload end
    return pile
  end)
  if #diverted == 0 then return #others, false end

  local were_first = redis.call('LPUSH', unclassified_key(name), unpack(diverted)) == #diverted
  if were_first then redis.call('SADD', WAITING_QUEUES, name) end
  redis.call('LTRIM', key, 0, -#diverted - #others - 1)
  for i = #others, 1, -1 do redis.call('RPUSH', key, others[i]) end
  return #others, were_first
end
