-- Adds one process's figures to a period's hash, in which a class's value is its figures with spaces between.
-- Once the hash has the most classes that it may, later ones share the name `overflow`.
local args = arguments [[
  @only_declared_keys, @refused_when_full, period: key, life, most_classes: number, overflow, gains: [{class, figures}]
]]

local period, overflow = args.period, args.overflow
local room = args.most_classes - redis.call('HLEN', period)

local function sum(stored, added)
  local next_stored = string.gmatch(stored, '%d+')
  return (string.gsub(added, '%d+', function(figure)
    return string.format('%.0f', figure + (next_stored() or 0))
  end))
end

for _, gain in ipairs(args.gains) do
  local class = gain.class
  local stored = redis.call('HGET', period, class)
  if not stored then
    room = room - 1
    if room < 0 then class, stored = overflow, redis.call('HGET', period, overflow) end
  end
  redis.call('HSET', period, class, sum(stored or '', gain.figures))
end
redis.call('EXPIRE', period, args.life)
