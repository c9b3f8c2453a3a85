-- Applies ARGV's pairs of fate and field. Repeating it changes nothing. KEYS[3..] are the queues.
local working, strikes_key = KEYS[1], KEYS[2]

for i = 1, #ARGV, 2 do
  local fate, field = ARGV[i], ARGV[i + 1]
  if fate == 'stopped' then
    redis.call('HDEL', working, 'started:' .. parse(field))
  elseif fate ~= 'started' then
    give_back(working, strikes_key, field, fate == 'front' and 'RPUSH' or 'LPUSH', false)
  elseif redis.call('HEXISTS', working, field) == 1 then
    redis.call('HSET', working, 'started:' .. parse(field), 1)
  end
end
