-- The caller's limited classes and its limits' sizes, which it keeps in a hash.
local rules = {}
local key, known = nil, {}

-- A script calls this first if its caller has such a hash.
function rules.read_from(its_key)
  key = its_key
end

function rules.exist()
  return key ~= nil
end

local function read(field)
  if known[field] == nil then known[field] = key and tonumber(redis.call('HGET', key, field) or '') or false end
  return known[field]
end

function rules.size(limit)
  return read('size:' .. limit)
end

-- What `classes` has for a class with an ordered limit.
rules.ORDERED = 2

-- A set, as `held.class_named` takes one.
rules.classes = setmetatable({}, {__index = function(classes, name)
  classes[name] = read('class:' .. name)
  return classes[name]
end})

return rules
