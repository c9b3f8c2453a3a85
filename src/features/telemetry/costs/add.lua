-- Adds one process's figures to a period's hash, in which a class's value is its figures with spaces between.
-- ARGV is the hash's life, the most classes that it may hold, the name that later ones share, and pairs of class and
-- figures. This script goes without the prelude, so that a full Redis refuses it.
local period, life, most_classes, overflow = KEYS[1], ARGV[1], tonumber(ARGV[2]), ARGV[3]
local room = most_classes - redis.call('HLEN', period)

local function sum(stored, added)
  local next_stored = string.gmatch(stored, '%d+')
  return (string.gsub(added, '%d+', function(figure)
    return string.format('%.0f', figure + (next_stored() or 0))
  end))
end

for i = 4, #ARGV, 2 do
  local class = ARGV[i]
  local stored = redis.call('HGET', period, class)
  if not stored then
    room = room - 1
    if room < 0 then class, stored = overflow, redis.call('HGET', period, overflow) end
  end
  redis.call('HSET', period, class, sum(stored or '', ARGV[i + 1]))
end
redis.call('EXPIRE', period, life)
