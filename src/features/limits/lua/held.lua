-- The jobs of a paused class are held in two lists for each queue, oldest first. One has those that came from wait
-- lists, which are older than any that were still in the queue, and the other has the rest.
local PAUSED_CLASSES, HELD_LISTS = PREFIX .. 'paused-classes', PREFIX .. 'held-lists'

local function held_keys(class, name)
  return PREFIX .. 'held-first:' .. class .. '@' .. name, PREFIX .. 'held:' .. class .. '@' .. name
end

-- The paused classes and, by queue, the classes that have held jobs. Those outlast a pause, until they are fetched.
local known_pauses
local function pauses()
  if known_pauses then return known_pauses end
  known_pauses = {classes = {}, held = {}}
  if redis.call('EXISTS', PAUSED_CLASSES, HELD_LISTS) == 0 then return known_pauses end
  for _, class in ipairs(redis.call('SMEMBERS', PAUSED_CLASSES)) do known_pauses.classes[class] = true end
  for _, member in ipairs(redis.call('SMEMBERS', HELD_LISTS)) do
    local class, name = member:match('^([^@]*)@(.*)$')
    known_pauses.held[name] = known_pauses.held[name] or {}
    known_pauses.held[name][class] = true
  end
  return known_pauses
end

local function held_classes(name)
  pauses().held[name] = pauses().held[name] or {}
  return pauses().held[name]
end

-- One of `classes` that the payload's text gives as a class. An argument can look like that too.
local function class_named(classes, payload, label)
  local is_wrapper, _, at = false, payload:find(label or '"class":', 1, true)
  while at do
    local name = payload:match('^%s*"([^"]*)"', at + 1) or ''
    if classes[name] then return name end
    -- Active Job's classes have one of these around them.
    is_wrapper = is_wrapper or name:sub(-7) == 'Wrapper'
    _, at = payload:find(label or '"class":', at, true)
  end
  return is_wrapper and not label and class_named(classes, payload, '"wrapped":')
end

-- The job's class, if it is one of `classes`. Parsing costs far more than a look at the text, so it only confirms that.
local function class_among(classes, payload)
  local class = next(classes) and class_named(classes, payload)
  if not class then return false end
  local is_json, job = pcall(cjson.decode, payload)
  if is_json and type(job) == 'table' then class = type(job.wrapped) == 'string' and job.wrapped or job.class end
  return classes[class] and class
end

-- The list in which the caller must put this job, if its class is paused.
local function hold(name, payload, is_from_wait_list)
  local class = class_among(pauses().classes, payload)
  if not class then return false end
  if not held_classes(name)[class] then
    redis.call('SADD', HELD_LISTS, class .. '@' .. name)
    held_classes(name)[class] = true
  end
  local first, rest = held_keys(class, name)
  return is_from_wait_list and first or rest
end

-- The list with the class's oldest held job. A class that has none left is struck from the index.
local function held_front(class, name)
  for _, key in ipairs({held_keys(class, name)}) do
    if redis.call('EXISTS', key) == 1 then return key end
  end
  redis.call('SREM', HELD_LISTS, class .. '@' .. name)
  held_classes(name)[class] = nil
end

-- The list with the queue's next jobs. Those of a class that has been resumed are older than the queue's own.
local function front_of_queue(name)
  for class in pairs(held_classes(name)) do
    local key = not pauses().classes[class] and held_front(class, name)
    if key then return key end
  end
  return 'queue:' .. name
end

-- The list at whose front a job that was fetched has its old place.
local function place_before_fetch(name, payload)
  local class = class_among(held_classes(name), payload)
  return class and held_front(class, name) or 'queue:' .. name
end
