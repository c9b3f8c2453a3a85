-- Moves due entries to their queues. ARGV[2..] are triples of queue name, entry and payload, and KEYS[3..]
-- are the queues. Returns the entries whose queue refused them.
local set, queues, now = KEYS[1], KEYS[2], tonumber(ARGV[1])

local refused, listed = {}, {}
for i = 2, #ARGV, 3 do
  local queue, entry = ARGV[i], ARGV[i + 1]
  -- Another poller may have taken or postponed it since it was read.
  local score = redis.call('ZSCORE', set, entry)
  if score and tonumber(score) <= now then
    listed[queue] = listed[queue] or redis.call('SADD', queues, queue)
    if type(redis.pcall('LPUSH', 'queue:' .. queue, ARGV[i + 2])) == 'number' then
      redis.call('ZREM', set, entry)
    else
      refused[#refused + 1] = entry
    end
  end
end
return refused
