-- Returns all of a process's jobs to the front of their queues, and removes its keys.
-- KEYS[7..] are the queues. Returns the payloads, or nil if the owner is gone, renewed or still fetching.
local working, strikes_key, leases, processes, pulse, queues = unpack(KEYS, 1, 6)
local owner, lapsed_before, crashed = ARGV[1], tonumber(ARGV[2]), ARGV[3] == '1'

local deadline = redis.call('ZSCORE', leases, owner)
if lapsed_before and not (deadline and tonumber(deadline) < lapsed_before) then return false end

local declared, jobs, names = {}, {}, {}
for k = 7, #KEYS do declared[KEYS[k]] = true end
for _, field in ipairs(redis.call('HKEYS', working)) do
  local token, _, queue = parse(field)
  if token then
    if not declared['queue:' .. queue] then return false end
    jobs[#jobs + 1] = {tonumber(token), field}
    names[queue] = true
  end
end

-- Newest first, so that the oldest ends up at the very front.
table.sort(jobs, function(a, b) return a[1] > b[1] end)
local payloads = {}
for i, job in ipairs(jobs) do payloads[#jobs + 1 - i] = give_back(working, strikes_key, job[2], 'RPUSH', crashed) end
for queue in pairs(names) do redis.call('SADD', queues, queue) end

redis.call('DEL', working)
redis.call('HDEL', processes, owner)
redis.call('ZREM', leases, owner)
if redis.call('EXISTS', leases) == 0 then redis.call('DEL', pulse) end
return payloads
