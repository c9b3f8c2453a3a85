-- Records that jobs are about to start. ARGV[2..] are fours of field, the strikes that a crash now costs the job,
-- a payload to keep in place of its own, and what to read: 'payload', 'ends' or nothing.
-- Returns nil in a closed epoch. Otherwise it returns what was read for each job, or nil for one that a peer has recovered.
local working = KEYS[1]
local END_BYTES = 4096

if redis.call('HGET', working, 'epoch') ~= ARGV[1] then return false end

local replies = {}
for i = 2, #ARGV, 4 do
  local field, strikes, replacement, read = unpack(ARGV, i, i + 3)
  local reply = redis.call('HEXISTS', working, field) == 1 and ''
  if reply then
    if strikes ~= '' then redis.call('HSET', working, 'started:' .. field:match('^%d+'), strikes) end
    if replacement ~= '' then redis.call('HSET', working, field, replacement) end
    if read ~= '' then reply = redis.call('HGET', working, field) end
    if read == 'ends' and #reply > 2 * END_BYTES then reply = reply:sub(1, END_BYTES) .. reply:sub(-END_BYTES) end
  end
  replies[#replies + 1] = reply
end
return replies
