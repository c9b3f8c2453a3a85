-- The jobs of a paused class are held in two lists for each queue, oldest first. One has those that came from wait
-- lists, which are older than any that were still in the queue, and the other has the rest.
local held = {}

function held.keys(class, name)
  return KEY.HELD_FIRST_PREFIX .. class .. '@' .. name, KEY.HELD_PREFIX .. class .. '@' .. name
end

-- The paused classes and, by queue, the classes that have held jobs. Those outlast a pause, until they are fetched.
local known_pauses
function held.pauses()
  if known_pauses then return known_pauses end
  known_pauses = {classes = {}, by_queue = {}}
  if redis.call('EXISTS', KEY.PAUSED_CLASSES, KEY.HELD_LISTS) == 0 then return known_pauses end
  for _, class in ipairs(redis.call('SMEMBERS', KEY.PAUSED_CLASSES)) do known_pauses.classes[class] = true end
  for _, member in ipairs(redis.call('SMEMBERS', KEY.HELD_LISTS)) do
    local class, name = member:match('^([^@]*)@(.*)$')
    known_pauses.by_queue[name] = known_pauses.by_queue[name] or {}
    known_pauses.by_queue[name][class] = true
  end
  return known_pauses
end

function held.classes(name)
  held.pauses().by_queue[name] = held.pauses().by_queue[name] or {}
  return held.pauses().by_queue[name]
end

-- One of `classes` that the payload's text gives as a class. An argument can look like that too.
function held.class_named(classes, payload, label)
  local is_wrapper, _, at = false, payload:find(label or '"class":', 1, true)
  while at do
    local name = payload:match('^%s*"([^"]*)"', at + 1) or ''
    if classes[name] then return name end
    -- Active Job's classes have one of these around them.
    is_wrapper = is_wrapper or name:sub(-7) == 'Wrapper'
    _, at = payload:find(label or '"class":', at, true)
  end
  return is_wrapper and not label and held.class_named(classes, payload, '"wrapped":')
end

-- The job's class, if it is one of `classes`. Parsing costs far more than a look at the text, so it only confirms that.
local function class_among(classes, payload)
  local class = next(classes) and held.class_named(classes, payload)
  if not class then return false end
  local is_json, job = pcall(cjson.decode, payload)
  if is_json and type(job) == 'table' then class = type(job.wrapped) == 'string' and job.wrapped or job.class end
  return classes[class] and class
end

-- The list in which the caller must put this job, if its class is paused.
function held.list_for(name, payload, is_from_wait_list)
  local class = class_among(held.pauses().classes, payload)
  if not class then return false end
  if not held.classes(name)[class] then
    redis.call('SADD', KEY.HELD_LISTS, class .. '@' .. name)
    held.classes(name)[class] = true
  end
  local first, rest = held.keys(class, name)
  return is_from_wait_list and first or rest
end

-- The list with the class's oldest held job. A class that has none left is struck from the index.
function held.front(class, name)
  for _, key in ipairs({held.keys(class, name)}) do
    if redis.call('EXISTS', key) == 1 then return key end
  end
  redis.call('SREM', KEY.HELD_LISTS, class .. '@' .. name)
  held.classes(name)[class] = nil
end

-- The list with the queue's next jobs. Those of a class that has been resumed are older than the queue's own.
function held.front_of_queue(name)
  for class in pairs(held.classes(name)) do
    local key = not held.pauses().classes[class] and held.front(class, name)
    if key then return key end
  end
  return KEY.QUEUE_PREFIX .. name
end

-- The list at whose front a job that was fetched has its old place, unless that is its queue.
function held.place_before_fetch(name, payload)
  local class = class_among(held.classes(name), payload)
  return class and held.front(class, name)
end

return held
